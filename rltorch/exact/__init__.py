"""Exact answers by dynamic programming, in float64."""

from rltorch.exact.average import AverageSolution, average_reward
from rltorch.exact.horizon import Plan, backward_induction, best_return
from rltorch.exact.model import reachable, unreachable
from rltorch.exact.optimum import Uncertain
from rltorch.exact.scores import Scorer, Scores
from rltorch.exact.solvers import Solution, policy_iteration, value_iteration
from rltorch.exact.undiscounted import Unbounded
from rltorch.exact.values import (
    epsilon_greedy_policy,
    evaluate,
    greedy_policy,
    q_from_v,
    random_policy,
    random_walk_length,
    v_from_q,
)

__all__ = [
    "AverageSolution",
    "Plan",
    "Scorer",
    "Scores",
    "Solution",
    "Unbounded",
    "Uncertain",
    "average_reward",
    "backward_induction",
    "best_return",
    "epsilon_greedy_policy",
    "evaluate",
    "greedy_policy",
    "policy_iteration",
    "q_from_v",
    "random_policy",
    "random_walk_length",
    "reachable",
    "unreachable",
    "v_from_q",
    "value_iteration",
]
