"""Every example in the docs is checked against the real command line and signatures.

Those whose inputs `make_inputs` or an earlier example supplies are also run, in the page's order.
Training is cut to one step, a service stops once it is up, and nothing is fetched.
"""

import ast
import glob
import importlib.util
import inspect
import json
import re
import shutil
import textwrap
import threading
import tomllib
from functools import reduce
from pathlib import Path

import pytest
import typer

import gustfront
from gustfront.cli.main import app
from tests.docs_examples import PAGES, ROOT, blocks, commands, make_inputs, prose, python_names

COMMANDS = typer.main.get_command(app).commands
NOT_RUN = {"fetch", "demo", "compare", "simulate", "--scheduler", "scheduler="}
"""They need a network or a cluster, or take minutes. Other tests run them."""
MUST_RUN = {"README", "dust", "forecasting", "formats", "operating", "training", "warnings", "wind"}
ONE_STEP = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 1, "validation_windows": 1}
OUTPUTS = "-o", "--out", "--plot"
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def arguments_of(words):
    """Of a gustfront command, under any launcher; else None."""
    starts = [i for i, word in enumerate(words) if word == "gustfront"]
    return None if not starts or words[0] in ("pip", "cd") else words[starts[0] + 1 :]


def check_command(words):
    if (arguments := arguments_of(words)) and not arguments[0].startswith("-"):
        name, *rest = arguments
        assert name in COMMANDS, words
        if "--help" not in rest:
            COMMANDS[name].make_context(name, rest)
    elif words[0] == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        assert {word for word in words[1:] if "=" not in word} <= set(targets), words
    elif words[:2] == ["python", "-m"] and words[2].startswith("benchmarks"):
        assert importlib.util.find_spec(words[2]), words


def check_calls(tree):
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if re.fullmatch(r"gustfront(\.\w+)+", name := ast.unparse(call.func)):
            function = reduce(getattr, name.split(".")[1:], gustfront)
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            inspect.signature(function).bind(*call.args, **keywords)


@each_page
def test_commands_options_and_calls_exist(page):
    for language, _, text in blocks(page):
        if language == "sh":
            for words in commands(text):
                check_command(words)
        elif language == "python":
            check_calls(ast.parse(textwrap.dedent(text)))
        elif language in ("toml", "json"):
            (tomllib if language == "toml" else json).loads(text)
    options = {
        name for c in COMMANDS.values() for p in c.params for name in p.opts + p.secondary_opts
    }
    for script in (ROOT / "benchmarks").glob("*.py"):
        options |= set(re.findall(r'"(--[a-z-]+)"', script.read_text(encoding="utf-8")))
    for span in re.findall(r"`([^`\n]+)`", prose(page)):
        first, *rest = span.removeprefix("gustfront ").split()
        named = set(re.findall(r"(?<!\S)--[a-z][a-z-]*", span)) - {"--help", "--version"}
        if first in COMMANDS:
            assert named <= {name for p in COMMANDS[first].params for name in p.opts}, span
        elif first.startswith("--") and page.parent.name != "benchmarks":
            assert named <= options, span
        elif first in ("python", "make") and len(rest) > (first == "python"):
            check_command([first, *rest])


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def is_at_hand(word):
    """False for the path of something that is not there."""
    path = word.rpartition("=")[2]
    is_path = re.search(r"/$|^\$|^runs/|\.[a-z]\w{1,6}$", path) and not re.search(
        r"^\w+\.\w+=", word
    )
    return not is_path or bool(glob.glob(path))  # noqa: PTH207


def run_commands(text, cli):
    for words in commands(text):
        arguments = words[1:] if words[0] == "gustfront" else []
        inputs = [w for before, w in zip(words, arguments, strict=False) if before not in OUTPUTS]
        if arguments and not NOT_RUN & set(arguments) and all(map(is_at_hand, inputs)):
            status, _, notices = cli(*arguments)
            assert status == 0, f"{' '.join(words)}\n{notices}"
            yield words


def run_statements(text, names):
    for statement in ast.parse(textwrap.dedent(text)).body:
        source, nodes = ast.unparse(statement), list(ast.walk(statement))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        outputs = [k.value for call in calls for k in call.keywords if k.arg == "out"]
        for call in calls:
            if ast.unparse(call.func).endswith((".plot", ".report", ".ingest", ".serve")):
                outputs += call.args[1:]
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in outputs]
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        used = {node.id for node in nodes if isinstance(node, ast.Name)} - stored
        left_out = names.setdefault("left_out", set())
        if (
            used & left_out
            or any(
                f".{word}(" in source or (word[-1] == "=" and word in source) for word in NOT_RUN
            )
            or not all(is_at_hand(each) for each in texts if isinstance(each, str))
        ):
            left_out |= stored - names.keys()
        else:
            exec(source, names)
            yield source


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    make_inputs(folder := tmp_path_factory.mktemp("inputs"))
    for page in PAGES:
        for _, title, text in blocks(page):
            if title:
                (folder / title).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def brief(monkeypatch):
    train, serve, stop = gustfront.train, gustfront.serve, threading.Event()
    stop.set()

    def one_step(*given, overrides=None, **options):
        if isinstance(overrides, list | tuple):  # as the command line gives them
            overrides = [*overrides, *(f"{key}={value}" for key, value in ONE_STEP.items())]
        else:
            overrides = (overrides or {}) | ONE_STEP
        return train(*given, overrides=overrides, **options)

    def up_and_down(*given, **options):
        serve(*given, **options | {"host": "127.0.0.1", "port": 0, "stop": stop})

    monkeypatch.setattr(gustfront, "train", one_step, raising=False)
    monkeypatch.setattr(gustfront, "serve", up_and_down, raising=False)
    monkeypatch.setattr(gustfront, "fetch", lambda *_, **__: pytest.fail("fetched"), raising=False)


@each_page
def test_examples_run(page, inputs, brief, cli, tmp_path, monkeypatch, record_property):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    names, ran, whole = python_names(), [], str(blocks(page))
    if "--model runs/stfft" in whole and "train stfft" not in whole:
        gustfront.train("stfft", gustfront.open_archive("cases/"), out="runs/stfft")
    for language, _, text in blocks(page):
        if language == "sh":
            ran += run_commands(text, cli)
        elif language == "python":
            ran += run_statements(text, names)
    record_property("ran", ran)
    assert ran or page.stem not in MUST_RUN or page.parent.name == "benchmarks"


def test_a_wrong_example_would_be_caught(cli, inputs, monkeypatch):
    with pytest.raises(Exception, match="--leed"):
        check_command(["gustfront", "forecast", "radar/", "-o", "a.nc", "--leed", "2h"])
    with pytest.raises(TypeError, match="leed"):
        check_calls(ast.parse("gustfront.forecast(observations, leed='2h')"))
    monkeypatch.chdir(inputs)
    with pytest.raises(AssertionError, match="not a duration"):
        list(run_commands("gustfront forecast radar/ --lead soon -o a.nc", cli))
    assert not Path("a.nc").exists()
