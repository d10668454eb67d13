"""Errors that name the file in which they arose."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gustfront.core.errors import GustfrontError


@contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong. Every library has its own errors for bad bytes."""
    try:
        yield
    except GustfrontError as error:
        raise error.within(path) from None
    except (FileNotFoundError, PermissionError) as error:
        raise GustfrontError(f"{path}: {error.strerror or error}") from error
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error.__cause__ or error).replace(str(path), "").split())[:120]
        if "locking flag" in detail:  # HDF5 opens a file only one way in a process
            raise GustfrontError(
                f"{path}: this program has it open already", "close it first"
            ) from error
        raise GustfrontError(
            f"{path}: is truncated or damaged ({detail})", "fetch it again or remove it"
        ) from error
