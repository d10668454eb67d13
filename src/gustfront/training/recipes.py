"""Recipes: every choice that goes into a training run, validated before any work starts."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from gustfront.core.errors import GustfrontError, suggest
from gustfront.core.quantities import get_quantity
from gustfront.core.times import format_duration, parse_duration
from gustfront.io.atomic import PathLike
from gustfront.models.specs import Architecture
from gustfront.networks.losses import LOSSES

MAX_SETTINGS_BYTES = 16 * 2**20
Overrides = Mapping[str, Any] | Sequence[str]


class Recipe(Architecture):
    """docs/training.md describes each key. None means that the data decides."""

    quantity: str | None = None
    step: str | None = None
    thresholds: tuple[float, ...] | None = None
    loss: dict[str, NonNegativeFloat] = Field(default_factory=lambda: {"mse": 1.0})
    learning_rate: PositiveFloat = 1e-3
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
    split_by: Literal["auto", "event", "time"] = "auto"
    validation_fraction: float = Field(0.15, gt=0, lt=1)
    validation_windows: PositiveInt | None = None
    buffer: int = Field(6, ge=0)
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("quantity")
    @classmethod
    def _known_quantity(cls, name: str | None) -> str | None:
        return name and get_quantity(name).name

    @field_validator("step")
    @classmethod
    def _valid_step(cls, step: str | None) -> str | None:
        return step and format_duration(parse_duration(step, "step"))

    @field_validator("loss")
    @classmethod
    def _known_losses(cls, weights: dict[str, float]) -> dict[str, float]:
        for name in weights.keys() - LOSSES.keys():
            raise ValueError(f"unknown term {name!r}; {suggest(name, LOSSES)}")
        if not any(weights.values()):
            raise ValueError("every term has weight 0")
        return {name: weight for name, weight in weights.items() if weight}


RECIPES: dict[str, dict[str, Any]] = {
    "stfft": {
        "network": {"name": "stfft", "size": "small"},
        "loss": {"mse": 1.0, "soft_csi": 12.0},
        "learning_rate": 3e-3,
        "weight_averaging": 0.997,
        "batch_size": 6,
        "epochs": 24,
        "steps_per_epoch": 300,
        "patience": 12,
        "crop": 96,
        "flips": True,
        "intensity_range": 4.0,
        "validation_windows": 8,
    },
    "stfft-paper": {
        "network": {"name": "stfft", "size": "base"},
        "history": 6,
        "leads": 18,
        "wrapper": "none",
        "stride": 12,
    },
}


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
        raise GustfrontError(_explain(error)) from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise GustfrontError(f"{path} is past the limit of 16 MB for a settings file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GustfrontError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise GustfrontError(f"{path} is not TOML in UTF-8: {error}") from None


def _shipped(name: str) -> dict[str, Any]:
    if name.lower() not in RECIPES:
        raise GustfrontError(f"{name!r} is neither a recipe nor a file; {suggest(name, RECIPES)}")
    return RECIPES[name.lower()]


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Letter case does not matter, in keys or in values."""
    merged = dict(base)
    for spelled, value in changes.items():
        key = spelled.lower().replace("-", "_")
        if isinstance(value, Mapping):
            value = _merge(merged[key] if isinstance(merged.get(key), Mapping) else {}, value)
        merged[key] = value.lower() if isinstance(value, str) else value
    return merged


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.lower().partition("="))
    if not (key and equals):
        raise GustfrontError(f"the override {text!r} is not key=value")
    if value in ("none", "null") and key != "wrapper":
        return key, None
    if "," in value or value.startswith("[") or key == "thresholds":
        return key, [item.strip() for item in value.strip("[]()").split(",")]
    return key, value.strip("\"'")  # the recipe knows each key's type


def _keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        kind = field.annotation
        nested = isinstance(kind, type) and issubclass(kind, BaseModel)
        keys += _keys(kind, f"{prefix}{name}.") if nested else [prefix + name]  # type: ignore[arg-type]
    return keys


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"] if isinstance(part, str))
    if first["type"] == "extra_forbidden":
        return f"unknown recipe key {key!r}; {suggest(key, _keys(Recipe))}"
    cause = first["msg"].removeprefix("Value error, ")
    given = "" if isinstance(first["input"], dict) else f" = {first['input']!r}"
    return f"recipe {key or 'settings'}{given}: {cause[0].lower()}{cause[1:]}"
