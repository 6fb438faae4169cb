"""What can go wrong.

Each exception takes only a message, because that is how PyTorch rebuilds one from a worker.
"""

import sys
import warnings
from collections.abc import Sequence


class Error(Exception):
    """The base of Tensormill's exceptions."""


class UsageError(Error, ValueError):
    """A recipe, option or argument is wrong."""


class RefusedError(UsageError):
    """A component turned down its configuration or input."""


class DataError(Error):
    """A file cannot be read or written, or a dataset holds something wrong."""


class ConflictError(Error):
    """Another writer has changed users since they were read, so nothing was written."""

    user_ids: Sequence[str] = ()


class PluginError(Error):
    """A plugin cannot be loaded, crashed or broke its contract. The process is unharmed."""


class LimitError(PluginError):
    """A plugin was stopped at one of the host's limits."""


class OutOfMemoryError(Error, MemoryError):
    """The job needs more memory than there is."""


class DataWarning(UserWarning):
    """Input that is legal but suspect, such as absent chunks. A strict host raises instead."""


def _warn(message: str) -> None:
    """Warns at the nearest line outside this package. The native module calls it."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensormill."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
