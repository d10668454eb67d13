"""Anyone's torch module, named by its import path."""

import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any, Literal

import pydantic
from torch import Tensor, nn

from gustfront.core.errors import GustfrontError
from gustfront.models.learned.wrapper import WrappedSpec


class CustomSpec(WrappedSpec):
    """`module` is called with `arguments`, and any of `history`, `leads`, `channels` it names."""

    name: Literal["custom"] = "custom"
    module: str
    arguments: dict[str, pydantic.JsonValue] = pydantic.Field(default_factory=dict)
    stacked: bool = False
    """Whether it maps `(batch, history * channels, y, x)` to `(batch, leads, y, x)`."""

    @pydantic.field_validator("module")
    @classmethod
    def _is_import_path(cls, path: str) -> str:
        names = path.replace(":", ".", 1).split(".")
        if len(names) < 2 or not all(map(str.isidentifier, names)) or "py" in names:
            raise ValueError("write it like my_package.my_module:MyNetwork, without .py")
        return path

    @property
    def imports(self) -> tuple[str, ...]:
        return (self.module,)

    def build(self, history: int, leads: int) -> nn.Module:
        factory = imported(self.module)
        sizes = {"history": history, "leads": leads, "channels": self.channels}
        try:
            named = inspect.signature(factory).parameters
            network = factory(**{k: v for k, v in sizes.items() if k in named} | self.arguments)
        except TypeError as error:
            raise GustfrontError(
                f"cannot build {self.module}: {error}", "check network.arguments"
            ) from error
        if not isinstance(network, nn.Module):
            raise GustfrontError(
                f"{self.module} gives {type(network).__name__}, which is not a torch module"
            )
        return _Adapter(network, self, leads)


def imported(path: str) -> Any:
    """Also from the working directory, which an installed command does not search."""
    sys.path.append(here := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise GustfrontError(
            f"cannot import {path}: {error}", "install it, or run from the folder that holds it"
        ) from error
    finally:
        sys.path.remove(here)


class _Adapter(nn.Module):
    """Checks the shape of the output, because the loss would broadcast a wrong one silently."""

    def __init__(self, module: nn.Module, spec: CustomSpec, leads: int) -> None:
        super().__init__()
        self.module, self.spec, self.leads = module, spec, leads

    def forward(self, x: Tensor) -> Tensor:
        stacked = self.spec.stacked
        x = x.flatten(1, 2) if stacked else x
        wanted = (x.shape[0], self.leads, *(() if stacked else (1,)), *x.shape[-2:])
        output = self.module(x)
        given = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        if given != wanted:
            raise GustfrontError(
                f"{self.spec.module} maps {tuple(x.shape)} to {given}", f"it must give {wanted}"
            )
        return output[:, :, None] if stacked else output
