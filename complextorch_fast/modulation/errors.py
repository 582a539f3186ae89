"""The errors that a user can cause and mend. The command line prints them with no traceback."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType


class UserError(Exception):
    """The message says what is wrong."""


class DataError(UserError, ValueError):
    """A file or its frames cannot be used."""


class MissingPackageError(UserError, ImportError):
    pass


def needed(package: str, purpose: str) -> ModuleType:
    """One of the ``modulation`` extra's packages."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError:
        raise MissingPackageError(f"{purpose} needs {package}: pip install {package}") from None


@contextlib.contextmanager
def reading(path: object, otherwise: str) -> Iterator[None]:
    """Turn whatever a parser raises on foreign bytes into a :class:`DataError` with the path and a cause.

    ``otherwise`` is the cause where no better one is known. It may hold ``{error}``.
    """
    try:
        yield
    except MissingPackageError:
        raise
    except Exception as error:
        if isinstance(error, DataError):
            cause = str(error)
        elif isinstance(error, OSError) and error.errno:
            cause = str(error.strerror)
        elif isinstance(error, EOFError) or str(error) == "unexpected end of data":  # As tarfile puts it.
            cause = "it is truncated"
        elif isinstance(error, MemoryError):
            cause = "it needs more memory than there is"
        else:
            cause = otherwise.format(error=str(error).partition("\n")[0])
        raise DataError(f"cannot load {path}: {cause}") from error
