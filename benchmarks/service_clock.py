"""The command `gustfront`, with a clock that a benchmark sets, so that old files count as live.

python -m benchmarks.service_clock FILE serve ...
"""

import sys
from pathlib import Path

import numpy as np

from gustfront.cli.main import main
from gustfront.service import clocks


class FileClock(clocks.Clock):
    """The time is that at which a file was last modified."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def now(self) -> np.datetime64:
        return np.datetime64(int(self._path.stat().st_mtime), "s")


if __name__ == "__main__":
    from gustfront.service import serve

    clock = FileClock(Path(sys.argv.pop(1)))
    serve.Clock = lambda: clock
    main()
