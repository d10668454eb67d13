"""Recipes: every choice that goes into a training run, validated before any work starts."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.provenance import EventRecord
from gustfront.core.quantities import QUANTITIES, Quantity, get_quantity
from gustfront.core.times import format_duration, parse_duration
from gustfront.io.atomic import PathLike
from gustfront.io.settings import explain, plain_keys
from gustfront.models.breeze.model import trained_on
from gustfront.models.learned.registry import SPECS, RunArchitecture
from gustfront.models.learned.runs import check_trusted, read_manifest
from gustfront.training.inheritance import read_layers, shipped

Overrides = Mapping[str, Any] | Sequence[str]


class Recipe(RunArchitecture):
    """docs/training.md describes each key. None means that the data decides."""

    start_from: str | None = None
    quantity: str | None = None
    step: str | None = None
    reach: str | None = None
    full_scale: PositiveFloat | None = None
    station_fill: Literal["carry", "linear"] = "carry"
    thresholds: tuple[float, ...] | None = None
    loss: dict[str, NonNegativeFloat] = Field(default_factory=lambda: {"mse": 1.0})
    learning_rate: PositiveFloat = 1e-3
    warmup_epochs: NonNegativeFloat = 0
    weather: Literal["latest", "nearest"] = "latest"
    weight_decay: NonNegativeFloat = 0.01
    weight_averaging: float = Field(0.0, ge=0, lt=1)
    batch_size: int = Field(8, ge=1, le=2**16)
    accumulate: PositiveInt = 1
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    workers: int | None = Field(None, ge=0, le=256)
    epochs: PositiveInt = 100
    steps_per_epoch: PositiveInt | None = None
    patience: PositiveInt = 20
    stride: PositiveInt = 1
    crop: int | None = Field(None, ge=8)
    flips: bool = False
    intensity_range: float = Field(1.0, ge=1, le=10)
    monitor: Literal["csi", "rmse", "brier"] = "csi"
    split_by: Literal["auto", "event", "time", "month"] = "auto"
    validation_fraction: float = Field(0.15, gt=0, lt=1)
    validation_windows: PositiveInt | None = None
    buffer: int = Field(6, ge=0)
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("quantity")
    @classmethod
    def _known_quantity(cls, name: str | None) -> str | None:
        return name and get_quantity(name).name

    @field_validator("step", "reach")
    @classmethod
    def _valid_step(cls, step: str | None) -> str | None:
        return step and format_duration(parse_duration(step, "step"))

    def at_step(self, step: np.timedelta64) -> Self:
        """With as many leads as `reach` takes."""
        leads = -(-parse_duration(self.reach) // step) if self.reach else self.leads
        return self.model_copy(
            update={"step": format_duration(step), "leads": min(int(leads), 240)}
        )

    @property
    def interval(self) -> np.timedelta64:
        """The step, once it has been taken from the data."""
        return parse_duration(str(self.step))

    def pretrained_on(self) -> list[EventRecord]:
        """The events behind the weights that it starts from."""
        return [*self.network.pretrained_on(), *(trained_on() if self.wrapper == "breeze" else ())]

    def unused_keys(self, quantity: Quantity) -> dict[str, str]:
        """The keys that would change nothing, each with the reason."""
        unused = self.network.unused_keys(self, quantity)
        if quantity.companions != "weather":
            unused["weather"] = f"no weather is read beside {quantity.name}"
        if self.start_from is not None:
            reason = "the scale and the weights come from the run that it starts from"
            unused |= dict.fromkeys(("full_scale", "network.pretrained"), reason)
        return unused

    @field_validator("loss")
    @classmethod
    def _known_losses(cls, weights: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        known = info.data["network"].loss_terms if "network" in info.data else weights
        for name in weights.keys() - set(known):
            raise ValueError(f"unknown term {name!r}; {suggest(name, known)}")
        if not any(weights.values()):
            raise ValueError("every term has weight 0")
        return {name: weight for name, weight in weights.items() if weight}


RECIPES = shipped()

_HAZARDS = list(dict.fromkeys(each.hazard for each in QUANTITIES.values() if each.hazard))
_VERBATIM = ("module", "arguments", "start_from")
"""Keys that name code or files, so that letter case matters in their values."""
_LISTS = ("thresholds", "inputs", "widths", "tcn")


def load_recipe(source: PathLike | Recipe, *changes: Overrides, quantity: str = "") -> Recipe:
    """A shipped recipe, a TOML file or a run's recipe, with changes such as "network.width=16".

    Tables such as `[for.wind]` apply to the recipe's own quantity, or else to `quantity`.
    """
    recipe, unused = read_recipe(source, *changes, quantity=quantity)
    refuse_unused(unused)
    return recipe


def refuse_unused(reasons: Mapping[str, str]) -> None:
    for key, reason in reasons.items():
        raise GustfrontError(
            f"the recipe key {key} would have no effect, because {reason}", "remove it"
        )


def read_recipe(
    source: PathLike | Recipe, *changes: Overrides, quantity: str = ""
) -> tuple[Recipe, dict[str, str]]:
    """The recipe, and the keys that the user changed to no effect, each with the reason."""
    base, layers = ([source.model_dump()], []) if isinstance(source, Recipe) else _layers(source)
    layers += [layer for overrides in changes for layer in _as_layers(overrides)]
    own = _stacked([*base, *layers], "").get("quantity")
    quantity = get_quantity(str(own)).name if own else quantity
    settings = _stacked([*base, *layers], quantity)
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        raise _explain(error, settings) from None
    if any(layer.get("reach") and "leads" in layer for layer in map(plain_keys, layers)):
        raise GustfrontError("the recipe gives both leads and reach", "remove one of them")
    unused = recipe.unused_keys(QUANTITIES[quantity]) if quantity else {}
    # Only what the user changed counts: a saved run lists every key, used or not.
    inherited = _stacked(base, quantity)
    return recipe, {key: why for key, why in unused.items() if _changed(key, recipe, inherited)}


def _changed(key: str, recipe: Recipe, base: Mapping[str, Any]) -> bool:
    """Switching something off does not count."""
    table, _, name = key.rpartition(".")
    owner, inherited = (recipe.network, base.get(table, {})) if table else (recipe, base)
    if (field := type(owner).model_fields.get(name)) is None:
        return False
    value, before = owner.model_dump(mode="json")[name], inherited.get(name, field.default)
    return bool(value) and value != (list(before) if isinstance(before, tuple) else before)


def names_key(layers: Sequence[Mapping[str, Any]], key: str, quantity: str) -> bool:
    """Whether some settings give a key such as "network.width"."""
    table, _, name = key.rpartition(".")
    settings = _stacked([one for layer in layers for one in _as_layers(layer)], quantity)
    return name in (settings.get(table, {}) if table else settings)


def _layers(source: PathLike) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The settings that shipped recipes and runs give, and then those of the user's files."""
    files = read_layers(source, RECIPES, "a recipe, a run", _of_run)
    layers = [settings for settings, _ in files]
    count = sum(folder == RECIPES["stfft"].parent for _, folder in files)
    count = count or int({"start_from", "network"} <= layers[0].keys())
    if count:
        return layers[:count], layers[count:]
    return _layers(default_base(*layers))[0], layers


def _of_run(folder: Path) -> dict[str, Any]:
    """A run can come from anyone, so it may name only code that the user trusts."""
    manifest = read_manifest(folder)
    check_trusted(folder, manifest.architecture.network.imports)
    own = {key: value for key, value in manifest.recipe.items() if key in Recipe.model_fields}
    return own | {"start_from": str(folder.resolve())}


def default_base(*layers: Mapping[str, Any]) -> str:
    """The shipped recipe of the network that some settings name."""
    network = _stacked([one for layer in layers for one in _as_layers(layer)], "").get("network")
    name = str(network.get("name") if isinstance(network, Mapping) else None)
    return name if name in RECIPES else "unet" if name == "custom" else "stfft"


def _stacked(layers: Sequence[Mapping[str, Any]], quantity: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for layer in map(plain_keys, layers):
        tables = layer.pop("for", {})
        settings = _merge(settings, layer)
        for hazard, table in plain_keys(tables if isinstance(tables, dict) else {"": 0}).items():
            if hazard not in _HAZARDS or not isinstance(table, dict):
                raise GustfrontError(f"unknown table [for.{hazard}]", suggest(hazard, _HAZARDS))
            if quantity and QUANTITIES[quantity].hazard == hazard:
                settings = _merge(settings, table)
    return settings


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged, changes = dict(base), plain_keys(changes)
    if "reach" in base and "leads" in changes:
        merged["reach"] = None  # which would outrank the leads that are asked for
    if isinstance(given := changes.get("network"), str):
        given = changes["network"] = {"module" if ":" in given or "." in given else "name": given}
    if isinstance(given, Mapping):
        given = changes["network"] = plain_keys(given)
        if "module" in given:
            given.setdefault("name", "custom")
        _drop_other_network(merged, _merge({}, given).get("name"))
    for key, value in changes.items():
        below = merged[key] if isinstance(merged.get(key), Mapping) else {}
        if isinstance(value, Mapping):
            value = {**below, **value} if key in _VERBATIM else _merge(below, value)
        elif isinstance(value, str) and key not in _VERBATIM:
            value = value.strip().lower()
            value = None if value in ("none", "null") and key != "wrapper" else value
        if key in _LISTS and isinstance(value, str | int | float):
            value = [value] if value != "" else []
        merged[key] = value
    return merged


def _drop_other_network(settings: dict[str, Any], name: Any) -> None:
    """Another network has other settings, and may have other terms in its loss."""
    network, loss = settings.get("network"), settings.get("loss")
    if name is None or not isinstance(network, Mapping) or network.get("name") == name:
        return
    del settings["network"]
    spec = SPECS.get(str(name))
    if spec and isinstance(loss, Mapping) and not loss.keys() <= set(spec.loss_terms):
        del settings["loss"]


def _as_layers(overrides: Overrides) -> Iterator[dict[str, Any]]:
    """A layer for each key. The network's name goes first, since it clears its settings."""
    overrides = [overrides] if isinstance(overrides, str) else overrides
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    naming = ("network", "network.name", "network.module")
    for key, value in sorted(pairs, key=lambda pair: pair[0].lower() not in naming):
        for part in reversed(key.split(".")):
            value = {part: value}
        yield value


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise GustfrontError(f"the override {text!r} is not key=value")
    if key.lower().startswith("network.arguments"):  # only the text tells their types
        with suppress(tomllib.TOMLDecodeError):
            return key, tomllib.loads(f"value = {value}")["value"]
    elif key.lower() not in _VERBATIM and ("," in value or value.startswith("[")):
        items = (item.strip("\"' ") for item in value.strip("[]()").split(","))
        return key, [item.lower() for item in items if item]
    return key, value.strip("\"'")  # the recipe knows each key's type


def _explain(error: ValidationError, settings: Mapping[str, Any]) -> GustfrontError:
    first = error.errors()[0]
    if first["type"].startswith("union_tag"):
        name = str(first["input"].get("name"))
        return GustfrontError(f"unknown network {name!r}", suggest(name, SPECS))
    place = first["loc"]
    if place[:1] == ("network",):
        place = place[:1] + place[2:]  # pydantic puts the network's name second
    network = settings.get("network")
    own = SPECS.get(str(network.get("name"))) if isinstance(network, Mapping) else None
    known = [
        *("base", *Recipe.model_fields),
        *(f"network.{key}" for key in (own.model_fields if own else ())),
        *(f"loss.{term}" for term in (own.loss_terms if own else ())),
    ]
    if first["type"] == "extra_forbidden" and len(place) > 1 and place[-1] in known:
        return GustfrontError(
            f"the recipe key {place[-1]!r} does not go under network", "put it above that table"
        )
    return explain({**first, "loc": place}, "recipe", known)
