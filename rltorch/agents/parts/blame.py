"""Finding the line of the user's own code that a mistake is in."""

import traceback
from pathlib import Path

import torch

OURS = tuple(str(folder) for folder in (Path(__file__).parent.parent.parent, Path(torch.__file__).parent))


def users_line(otherwise: str = "The agent") -> str:
    """`file.py, line 12`, of the innermost call that rltorch has made into other code."""
    frames = [frame for frame in traceback.extract_stack() if "contextlib" not in frame.filename]
    entered = next((k for k, frame in enumerate(frames) if frame.filename.startswith(OURS[0])), len(frames))
    theirs = [frame for frame in frames[entered:] if not frame.filename.startswith(OURS)]
    return f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}" if theirs else otherwise
