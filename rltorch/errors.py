"""The errors that rltorch raises on purpose."""

import errno
import re
from typing import Any


class UserError(ValueError):
    """A mistake that the user can mend. The command line prints it without a traceback."""


class Diverged(UserError):
    """The values of every setting stopped being finite."""


class NeedsBins(UserError):
    """Observations or actions are floats, and this `key` is not set."""

    key = "env.bins"


class NeedsActionBins(NeedsBins):
    key = "env.action_bins"


class Interrupted(KeyboardInterrupt):
    """Training stopped on Ctrl-C or SIGTERM."""

    result: Any = None  # what it had learned


def out_of_memory(error: BaseException) -> bool:
    """Python, the system and PyTorch each say so in their own way."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RuntimeError):
        return bool(re.search(r"allocate memory|out of memory|not enough memory|bad_alloc", str(error)))
    return isinstance(error, MemoryError)
