"""The entry point: results on stdout, notices on stderr, and one line for a mistake."""

import gc
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

import typer

import gustfront
from gustfront.cli.catchments import catchments
from gustfront.cli.data import info, ingest, simulate
from gustfront.cli.demo import demo
from gustfront.cli.fetching import fetch
from gustfront.cli.forecasting import forecast, plot
from gustfront.cli.gauges import adjust
from gustfront.cli.help_pages import Command, Commands
from gustfront.cli.pysteps_export import to_pysteps
from gustfront.cli.research import compare, export, train
from gustfront.cli.serving import serve
from gustfront.cli.verifying import score, verify
from gustfront.cli.warning import warn
from gustfront.core.errors import GustfrontError, log
from gustfront.core.startup import hide_unused_libraries

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`gustfront COMMAND --help` lists the options of a command.",
)
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "First steps": [demo, info],
    "Forecasts and warnings": [forecast, plot, warn, catchments, serve, to_pysteps],
    "Observations": [fetch, ingest, adjust, simulate],
    "Verification": [verify, score],
    "Training": [train, compare, export],
}
for heading, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=Command, rich_help_panel=heading)(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Forecast the next hours of rain, wind and dust from your observation files."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"gustfront {gustfront.__version__}" if version else context.get_help())
        raise typer.Exit


class _Notices(logging.Handler):
    """Looks stderr up each time, since a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log on a full disk must not stop the service
            print(_with_flags(record), file=sys.stderr, flush=True)


def _with_flags(record: logging.LogRecord) -> str:
    if not (record.args and isinstance(record.args, tuple)):
        return record.getMessage()
    return str(record.msg) % tuple(
        each.for_command_line() if isinstance(each, GustfrontError) else each
        for each in record.args
    )


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return int(app(list(arguments), prog_name="gustfront", standalone_mode=False) or 0)
    except GustfrontError as error:
        return _fail(error.for_command_line(), 1)
    except OSError as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail(
            "there is not enough memory; choose a smaller area with --bbox, "
            "or make the pixels larger with `gustfront ingest --resolution`",
            1,
        )
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        return _fail(f"{error.format_message().rstrip('.')}; see --help", 2)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _fail(message: str, status: int) -> int:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def main() -> None:
    # Unwind on `kill` as on Ctrl-C, so that scratch files go.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects but no garbage, so collecting it then, or at the exit, is wasted.
    gc.set_threshold(50_000)
    hide_unused_libraries()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
