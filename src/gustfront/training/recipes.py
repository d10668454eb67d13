"""Recipes: every choice that goes into a training run, validated before any work starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, get_args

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
from gustfront.core.quantities import get_quantity
from gustfront.core.times import format_duration, parse_duration
from gustfront.io.atomic import PathLike
from gustfront.io.settings import explain, read_toml
from gustfront.models.specs import Architecture, NetworkSpec

Overrides = Mapping[str, Any] | Sequence[str]


class Recipe(Architecture):
    """docs/training.md describes each key. None means that the data decides."""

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
    batch_size: PositiveInt = 8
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

    @field_validator("loss")
    @classmethod
    def _known_losses(cls, weights: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        known = info.data["network"].loss_terms if "network" in info.data else weights
        for name in weights.keys() - set(known):
            raise ValueError(f"unknown term {name!r}; {suggest(name, known)}")
        if not any(weights.values()):
            raise ValueError("every term has weight 0")
        return {name: weight for name, weight in weights.items() if weight}


RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}


def load_recipe(source: PathLike | Recipe, overrides: Overrides = ()) -> Recipe:
    """A shipped recipe or a TOML file, with overrides such as "network.width=16"."""
    if isinstance(source, Recipe):
        settings = source.model_dump()
    elif Path(source).is_file() and str(source).lower() not in RECIPES:
        settings = _merge({}, read_toml(Path(source)))
        if not settings:
            raise GustfrontError(f"the recipe {source} is empty")
        settings = _merge(_shipped(str(settings.pop("base", "stfft"))), settings)
    else:
        settings = _shipped(str(source))
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_override, overrides)
    for key, value in pairs:
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = _merge(settings, value)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise GustfrontError(_explain(error, settings)) from None


def _shipped(name: str) -> dict[str, Any]:
    if name.lower() not in RECIPES:
        raise GustfrontError(f"{name!r} is neither a recipe nor a file; {suggest(name, RECIPES)}")
    return read_toml(RECIPES[name.lower()])


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Letter case does not matter, in keys or in values."""
    merged = dict(base)
    if "reach" in base and "leads" in map(str.lower, changes):
        merged["reach"] = None  # which would outrank the leads that are asked for
    for spelled, value in changes.items():
        key = spelled.lower().replace("-", "_")
        if isinstance(value, Mapping):
            below = merged[key] if isinstance(merged.get(key), Mapping) else {}
            value = _merge(below, value)
            if key == "network" and value.get("name") != below.get("name"):
                value = _merge({}, changes[spelled])  # another network has other settings
        merged[key] = value.lower() if isinstance(value, str) else value
    return merged


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.lower().partition("="))
    if not (key and equals):
        raise GustfrontError(f"the override {text!r} is not key=value")
    if value in ("none", "null") and key != "wrapper":
        return key, None
    if "," in value or value.startswith("[") or key in ("thresholds", "network.inputs"):
        return key, [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
    return key, value.strip("\"'")  # the recipe knows each key's type


def _explain(error: ValidationError, settings: Mapping[str, Any]) -> str:
    union = get_args(NetworkSpec)[0]
    specs = {spec.model_fields["name"].default: spec for spec in get_args(union) or [union]}
    first = error.errors()[0]
    if first["type"].startswith("union_tag"):
        name = str(first["input"].get("name"))
        return f"unknown network {name!r}; {suggest(name, specs)}"
    place = first["loc"]
    if place[:1] == ("network",):
        place = place[:1] + place[2:]  # pydantic puts the network's name second
    network = settings.get("network")
    own = specs.get(str(network.get("name"))) if isinstance(network, Mapping) else None
    known = [*Recipe.model_fields, *(f"network.{key}" for key in (own.model_fields if own else ()))]
    return explain({**first, "loc": place}, "recipe", known)
