"""The refusal to fuse a step, and the line of the step that is to blame."""

import os
import sys
from types import FrameType

FUSE = os.path.dirname(__file__) + os.sep
LIBRARIES = frozenset({"torch", "numpy", *sys.stdlib_module_names}) - {"__main__"}
PACKAGE = __name__.partition(".")[0]


class Unsupported(Exception):
    """The step cannot be fused. The message names what stood in the way, and where."""

    def __init__(self, reason: str, place: str | None = None) -> None:
        place = present_place() if place is None else place
        super().__init__(f"{reason} ({place})" if place else reason)


def present_place() -> str:
    """The file and line at which a trace stands: in a user's code if any is running, else in ours."""
    users, ours = "", ""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module, file = frame.f_globals.get("__name__") or "", frame.f_code.co_filename
        if module == f"{PACKAGE}.fuse.trace":
            return users or ours
        library = module.partition(".")[0]
        if library == PACKAGE:
            if not ours and not file.startswith(FUSE):
                ours = f"{file}, line {frame.f_lineno}"
        elif not users and library not in LIBRARIES:
            users = f"{file}, line {frame.f_lineno}"
        frame = frame.f_back
    return ""
