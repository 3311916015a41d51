"""A table of your own, in a CSV file."""

from pathlib import Path
from typing import Annotated, Any

from rltorch.config.checks import a_path
from rltorch.envs.finite import table_file
from rltorch.exact.mdp import MDP


def absolute(value: Any) -> str:
    """So that a run resumes from any directory."""
    return str(Path(a_path(value)).absolute())


def build(
    path: Annotated[str, absolute],  # of state, action, next_state, probability, reward and maybe terminal
    start: Any = None,  # a state or a list of them; the first in the file
) -> MDP:
    return table_file.read(Path(path), start)
