"""Tabular reinforcement learning in PyTorch: many seeds at once, graded against the exact optimum."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported on first use, so that the command line can answer without loading PyTorch.
_HOMES = {
    "api": "make_mdp solve train",
    "algos.explore": "expectation",
    "algos.targets": "NextState pick",
    "algos.trajectories": "mc_values",
    "errors": "UserError",
    "exact": "Solution epsilon_greedy_policy evaluate greedy_policy q_from_v random_policy v_from_q",
    "experiments": "experiment",
    "exact.mdp": "MDP",
    "report.comparison": "Comparison compare",
    "results.result": "Result load",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = [
    "MDP", "Comparison", "NextState", "Result", "Solution", "UserError", "compare", "epsilon_greedy_policy", "evaluate",
    "expectation", "experiment", "greedy_policy", "load", "make_mdp", "mc_values", "pick", "q_from_v", "random_policy",
    "solve", "train", "v_from_q",
]  # fmt: skip

if TYPE_CHECKING:
    from rltorch.algos.explore import expectation
    from rltorch.algos.targets import NextState, pick
    from rltorch.algos.trajectories import mc_values
    from rltorch.api import make_mdp, solve, train
    from rltorch.errors import UserError
    from rltorch.exact import (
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
    from rltorch.report.comparison import Comparison, compare
    from rltorch.results.result import Result, load


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rltorch' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rltorch.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
