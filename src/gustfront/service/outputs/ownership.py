"""Which service owns an output folder. It refuses one where it could overwrite others' files."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from gustfront.alerts.records import State, load_state, save_state
from gustfront.core.errors import GustfrontError
from gustfront.io.atomic import exclusive
from gustfront.service.inputs.watcher import SourceWatcher
from gustfront.service.outputs.store import OWN_NAMES


class _Owner(State):
    quantity: str | None = None
    replay: bool


def writing(folder: Path) -> AbstractContextManager[None]:
    """The lock of the process that runs the cycle, which may outlast its parent by a moment."""
    return exclusive(folder / "forecasts")


class FolderOwner:
    def __init__(self, folder: Path, watchers: Sequence[SourceWatcher], replay: bool) -> None:
        self._folder, self._path = folder, folder / "state" / "service.json"
        self._saved = load_state(_Owner, self._path)
        self._replay = replay
        if not watchers:
            raise GustfrontError(
                "there is no input", "name one, or list [[sources]] in the config file"
            )
        for watcher in watchers:
            root = watcher.root.resolve()
            if root == folder.resolve() or any(
                root.is_relative_to(folder.resolve() / name) for name in ("forecasts", "observed")
            ):
                raise GustfrontError(f"{folder} is also an input", "name another output folder")
            # On a first start this is a typing mistake. Later it is only an outage.
            if self._saved is None and not root.exists():
                raise GustfrontError(f"{watcher.root}: no such file or folder")
        if self._saved is None:
            for name in (name for name in OWN_NAMES if (folder / name).exists()):
                raise GustfrontError(
                    f"{folder / name} exists and was not made by the service", "name another folder"
                )
        elif self._saved.replay != replay:
            held = "a replay" if self._saved.replay else "live forecasts"
            raise GustfrontError(f"{folder} holds {held}", "name another output folder")

    @property
    def quantity(self) -> str | None:
        return self._saved.quantity if self._saved else None

    def check(self, quantity: str) -> None:
        if self.quantity not in (None, quantity):
            raise GustfrontError(
                f"{self._folder} holds forecasts of {self.quantity}, and the input gives "
                f"{quantity}",
                "name another output folder, or give --quantity",
            )

    def save(self, quantity: str | None) -> None:
        owner = _Owner(quantity=self.quantity or quantity, replay=self._replay)
        if owner != self._saved:
            save_state(owner, self._path)
            self._saved = owner
