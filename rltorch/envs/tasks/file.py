"""A table of your own, in a CSV file."""

from pathlib import Path
from typing import Annotated, Any

from rltorch.config.checks import a_path
from rltorch.envs.finite import table_file
from rltorch.exact.mdp import MDP


def build(
    path: Annotated[str, a_path],  # of state, action, next_state, probability, reward, terminal
    start: Any = None,  # a state or a list of them; the first in the file
) -> MDP:
    return table_file.read(Path(path), start)
