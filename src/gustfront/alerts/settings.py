"""The settings of warnings, which `warn` and the service read from the same TOML file."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gustfront.alerts.sites.entries import Entry, sites_from
from gustfront.alerts.sites.files import read_sites
from gustfront.alerts.sites.site import Site
from gustfront.core.errors import GustfrontError, notify
from gustfront.core.times import parse_duration
from gustfront.io.atomic import PathLike
from gustfront.io.settings import beside, explain, plain_keys, read_toml, refusing


def _duration(value: Any) -> np.timedelta64:
    return value if isinstance(value, np.timedelta64) else parse_duration(value, "it")


def _duration_or_zero(value: Any) -> np.timedelta64:
    zero = re.fullmatch(r"0\s*[a-z]*", str(value).strip().lower())
    return np.timedelta64(0, "s") if zero else _duration(value)


Duration = Annotated[np.timedelta64, BeforeValidator(refusing(_duration))]
Delay = Annotated[np.timedelta64, BeforeValidator(refusing(_duration_or_zero))]
STRICT = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False)


class WarningSettings(BaseModel):
    model_config = STRICT

    sites: list[Site] = []
    stale_after: Duration | None = None
    clear_after: Delay = np.timedelta64(900, "s")
    webhook: str | None = Field(default=None, repr=False)
    cap_sender: str | None = Field(default=None, pattern=r"^[^\s,<&]+$")


def load_settings(
    path: PathLike,
    threshold: float | str | None = None,
    webhook: str | None = None,
    outer_rule: Mapping[str, Any] | None = None,
) -> WarningSettings:
    """From a list of sites, or from a service's config, whose other keys are the service's.

    `outer_rule` is the [warn] table of a config that takes its sites from this file.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() != ".toml":
        keys = with_sites({}, None, file, threshold)
    else:
        keys = with_sites(keys_of(read_toml(file), file), file, None, threshold, outer_rule)
    own = [*WarningSettings.model_fields, "warn"]
    for key in keys.keys() - own:
        if key in Entry.model_fields:
            raise GustfrontError(f"{file}: {key!r} belongs under [warn] or under a site")
        for meant in difflib.get_close_matches(key, own, 1, 0.8):
            raise GustfrontError(f"{file}: unknown config key {key!r}", f"did you mean {meant!r}?")
    check_webhook(webhook)
    # A config's webhook is the service's: trying an old forecast must not alert anyone.
    keys = {key: value for key, value in keys.items() if key in own} | {"webhook": webhook}
    try:
        return WarningSettings.model_validate(keys)
    except ValidationError as error:
        raise explain(error.errors()[0], "config", own).within(file) from None


def read_areas(path: PathLike) -> list[Site]:
    """The places of any list of sites, which need no rules."""
    listed = with_sites({"warn": {"threshold": 1}}, None, path, None)["sites"]
    if not listed:
        raise GustfrontError(f"{path} lists no sites")
    return [replace(site, rules=()) for site in listed]


def with_sites(
    keys: Mapping[str, Any],
    file: Path | None,
    sites: PathLike | None,
    threshold: float | str | None,
    outer_rule: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The keys of the config `file`, with `sites` and `warn` turned into a list of sites.

    A list that is named by the argument `sites` replaces that of the config.
    """
    settings = dict(keys)
    rule, listed = settings.pop("warn", {}), settings.get("sites", [])
    if not isinstance(rule, dict):
        raise GustfrontError(f"{file}: write the rule for all sites under [warn]")
    rule = keys_of(rule, file) or dict(outer_rule or {})
    if threshold is not None:
        rule = {key: value for key, value in rule.items() if key not in ("total", "period")}
        rule["threshold"] = threshold
    if sites is not None and Path(sites).suffix.lower() == ".toml":
        return settings | {"sites": load_settings(sites, threshold, None, rule).sites}
    if sites is not None:
        settings["sites"] = read_sites(Path(sites).expanduser(), rule)
    elif file is not None and isinstance(listed, str):
        settings["sites"] = read_sites(beside(file.parent, listed), rule)
    elif file is not None:
        settings["sites"] = sites_from(listed, rule, file)
    if rule and sites is None and not settings.get("sites"):
        raise GustfrontError("there is a rule for warnings, but no sites", "give --sites")
    if threshold is not None and not any(site.has_common_rule for site in settings["sites"]):
        # It is a default for a list that people edit, so one more rule must not stop the warnings.
        notify(
            "every site has a rule of its own, so none takes the common threshold",
            "you can leave out --threshold",
        )
    return settings


def keys_of(table: Mapping[str, Any], file: object) -> dict[str, Any]:
    try:
        return plain_keys(table)
    except GustfrontError as error:
        raise error.within(file) from None


def check_webhook(address: str | None) -> None:
    # The address often holds a secret, so the message leaves it out.
    if address is not None and not re.fullmatch(r"https?://[^\s/]\S*", address):
        raise GustfrontError("the webhook is not an http:// or https:// address")
