"""Tabular reinforcement learning in PyTorch: many seeds at once, graded against the exact optimum."""

import ast
import importlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# These are imported on first use, so that the command line can answer without loading PyTorch.
if TYPE_CHECKING:
    from rltorch.agents.parts import (
        RANDOM,
        Agent,
        Array,
        Boltzmann,
        Count,
        Episode,
        Model,
        MonteCarlo,
        NonNegative,
        Predecessors,
        Predictor,
        PriorityQueue,
        Random,
        Share,
        Steps,
        Task,
        TraceKind,
        Traces,
        Transition,
        Values,
        WeightedAverage,
        Window,
        expectation,
        follow,
        onward_state,
        pick,
        rarely,
        repeat,
    )
    from rltorch.agents.parts.rules import NextState
    from rltorch.agents.parts.trajectories import mc_values
    from rltorch.api import load, make_mdp, solve, train
    from rltorch.envs.control.environment import Environment
    from rltorch.errors import UserError
    from rltorch.exact import (
        AverageSolution,
        Plan,
        Solution,
        epsilon_greedy_policy,
        evaluate,
        greedy_policy,
        q_from_v,
        random_policy,
        v_from_q,
    )
    from rltorch.exact.mdp import MDP
    from rltorch.experiments import experiment
    from rltorch.metrics.views import Runs
    from rltorch.playing.play import Playback, play
    from rltorch.report.comparison import Comparison, compare
    from rltorch.results.policy import Policy
    from rltorch.results.result import Result
    from rltorch.tuning.tune import tune


@cache
def _homes() -> dict[str, str]:
    """The module of each name above."""
    block = next(node for node in ast.parse(Path(__file__).read_bytes()).body if isinstance(node, ast.If))
    return {
        alias.name: str(line.module) for line in block.body if isinstance(line, ast.ImportFrom) for alias in line.names
    }


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in _homes():
        raise AttributeError(f"module 'rltorch' has no attribute {name!r}")
    return getattr(importlib.import_module(_homes()[name]), name)


def __dir__() -> list[str]:
    return sorted(_homes())
