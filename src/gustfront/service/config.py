"""The service's settings: a TOML file, with the command line's options on top."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from gustfront.alerts.settings import (
    STRICT,
    Delay,
    Duration,
    WarningSettings,
    check_webhook,
    keys_of,
    with_sites,
)
from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.frames import ReadKeywords, ReadOptions
from gustfront.core.quantities import get_quantity
from gustfront.core.times import DurationLike
from gustfront.io.atomic import PathLike
from gustfront.io.paths import Inputs
from gustfront.io.settings import beside, explain, read_toml, refusing
from gustfront.models.registry import ModelLike


def _size(value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([MGT])I?B?", str(value).strip().upper())
    if found is None:
        raise ValueError("write it like 500MB or 20GB")
    return int(float(found[1]) * 1000 ** ("MGT".index(found[2]) + 2))


_TEXT_OPTIONS = {field.name for field in fields(ReadOptions) if field.type == str | None}


class Source(BaseModel):
    model_config = STRICT

    path: str = Field(min_length=1)
    wait: Delay = np.timedelta64(60, "s")
    """How long a forecast is held back for this source's next frame."""
    reading: dict[str, Any] = {}


class Config(WarningSettings):
    sources: list[Source] = Field(default=[])
    guidance: list[Source] = Field(default=[])
    guidance_delay: Delay | None = None
    gauges: list[Source] = Field(default=[])
    model: Any = None
    quantity: (
        Annotated[str, BeforeValidator(refusing(lambda q: get_quantity(str(q)).name))] | None
    ) = None
    lead: Duration = np.timedelta64(3600, "s")
    step: Duration | None = None
    bbox: tuple[float, float, float, float] | None = None
    thresholds: list[float] | None = None
    totals: Duration | None = None
    amounts: list[float] | None = None
    members: int = Field(default=0, ge=0, le=100)
    zr: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] | None = None
    device: str | None = None
    scheduler: str | None = Field(default=None, min_length=1)
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    keep: Duration = np.timedelta64(6 * 3600, "s")
    max_size: Annotated[int, BeforeValidator(_size)] = 10 * 10**9


class Settings(ReadKeywords, total=False):
    """The keywords that override a config file. None leaves the file's value."""

    model: ModelLike | None
    lead: DurationLike | None
    step: DurationLike | None
    bbox: Sequence[float] | None
    thresholds: Sequence[float] | None
    totals: DurationLike | None
    amounts: Sequence[float] | None
    guidance: Inputs | None
    guidance_delay: DurationLike | None
    gauges: Inputs | None
    gauge_unit: str | None
    gauge_period: DurationLike | None
    members: int | None
    zr: tuple[float, float] | None
    device: str | None
    scheduler: str | None
    host: str | None
    port: int | None
    keep: DurationLike | None
    max_size: str | None
    stale_after: DurationLike | None
    threshold: float | str | None
    clear_after: DurationLike | None
    webhook: str | None
    cap_sender: str | None


def load_config(
    path: PathLike | None,
    inputs: Inputs = (),
    sites: PathLike | None = None,
    threshold: float | str | None = None,
    **given: Any,
) -> Config:
    """`given` holds settings and reader options. Those that are None are left as they are."""
    given = {key: value for key, value in given.items() if value is not None}
    role_options = {"guidance": {}, "gauges": _take_gauge_options(given)}
    readable = {field.name for field in fields(ReadOptions)}
    reading = {key: value for key, value in given.items() if key in readable}
    given = {k: v for k, v in given.items() if k not in reading or k in Config.model_fields}
    file = None if path is None else Path(path).expanduser()
    folder, where = (Path(), "") if file is None else (file.parent, f"{file}: ")
    settings = {} if file is None else keys_of(read_toml(file), file)
    settings = with_sites(settings, file, sites, threshold)

    named = _paths(inputs, "input")
    if not named and (unused := sorted(reading.keys() - Config.model_fields.keys())):
        raise GustfrontError(
            f"the reader option {unused[0]} applies only to inputs that are named with it",
            "name the input too, or write the option under its [[sources]] in the config file",
        )
    settings["sources"] = [
        *(_source({"path": path} | reading, Path(), "") for path in named),
        *_listed(settings, "sources", folder, where),
    ]
    for role in ("guidance", "gauges"):
        paths = _paths(given.pop(role, ()), role)
        own = [_source({"path": path} | role_options[role], Path(), "") for path in paths]
        settings[role] = own or _listed(settings, role, folder, where)
        if any("wait" in source.model_fields_set for source in settings[role]):
            raise GustfrontError(
                f"{where}the service never waits for {role}", "remove the key wait"
            )
    if isinstance(model := settings.get("model"), str) and beside(folder, model).is_dir():
        settings["model"] = beside(folder, model)
    try:
        config = Config.model_validate(settings | given)
    except ValidationError as error:
        problem = explain(error.errors()[0], "config", Config.model_fields)
        raise problem.with_cause(where + problem.cause) from None
    check_webhook(config.webhook)
    if config.totals is not None and "lead" not in config.model_fields_set:
        whole_periods = config.totals * max(int(config.lead // config.totals), 1)
        config = config.model_copy(update={"lead": whole_periods})
    if "keep" not in config.model_fields_set and config.lead > config.keep:
        return config.model_copy(update={"keep": config.lead})  # until its last lead is scored
    return config


def refuse_unused(config: Config, replay: bool) -> None:
    """Raise if the service would have no use for one of the settings."""
    for key in ("webhook", "clear_after", "cap_sender"):
        if key in config.model_fields_set and not config.sites:
            raise GustfrontError(f"{key} is for warnings, but there are no sites", "give --sites")
    if config.guidance_delay is not None and not (replay and config.guidance):
        raise GustfrontError(
            "only the guidance of a replay has a delay, because a live run counts when it arrives",
            "leave out --guidance-delay",
        )
    if len(config.sources) == 1 and "wait" in config.sources[0].model_fields_set:
        raise GustfrontError(
            "wait is the time to wait for a second source, but there is only one source",
            "remove it from the config file",
        )


def _take_gauge_options(given: dict[str, Any]) -> dict[str, Any]:
    """If there are gauges, the options for tables apply to them and not to the radar."""
    names = {"gauge_unit": "unit", "gauge_period": "period"}
    if given.get("gauges"):
        names |= {name: name for name in ("timezone", "date_order", "columns")}
    elif given.keys() & names:
        raise GustfrontError("there are no gauges to read", "give --gauges too")
    return {own: given.pop(name) for name, own in names.items() if name in given}


def _paths(given: Any, what: str) -> list[str]:
    paths = (
        given if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    )
    try:
        return list(map(os.fspath, paths))
    except TypeError:
        raise GustfrontError(f"the service watches files, so its {what} must be paths") from None


def _listed(settings: Mapping[str, Any], key: str, folder: Path, where: str) -> list[Source]:
    listed = settings.get(key, [])
    listed = [listed] if isinstance(listed, str) else listed
    if not isinstance(listed, list) or not all(isinstance(s, str | dict) for s in listed):
        raise GustfrontError(f"{where}write each source under its own [[{key}]]")
    return [_source(s if isinstance(s, dict) else {"path": s}, folder, where) for s in listed]


def _source(entry: Mapping[str, Any], folder: Path, where: str) -> Source:
    reading = keys_of(entry, where.removesuffix(": "))
    own = {key: reading.pop(key) for key in ("path", "wait") if key in reading}
    known = [field.name for field in fields(ReadOptions)]
    for key in reading.keys() - known:
        choices = ["path", "wait", *known]
        raise GustfrontError(f"{where}unknown source key {key!r}", suggest(key, choices))
    for key, value in reading.items():
        if isinstance(value, bool | list) or (key in _TEXT_OPTIONS and not isinstance(value, str)):
            raise GustfrontError(
                f'{where}source {key} = {value!r:.60}: write it as text, in "quotes"'
            )
    if "first_time" in reading:
        raise GustfrontError(
            f"{where}the order of arriving files does not tell their times",
            "give --time-format to read times from their names, or ingest them first",
        )
    try:
        source = Source.model_validate(own | {"reading": reading})
    except ValidationError as error:
        problem = explain(error.errors()[0], "source", ())
        raise problem.with_cause(where + problem.cause) from None
    return source.model_copy(update={"path": str(beside(folder, source.path).absolute())})
