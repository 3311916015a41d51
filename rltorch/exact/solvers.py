"""Value iteration and policy iteration.

Both start from the policy that heads straight for the end of the episode. At gamma 1 that makes
them right, where a start from zeros can settle on a wrong answer. In a maze it makes them quick.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from rltorch.exact import graph
from rltorch.exact.mdp import MDP
from rltorch.exact.model import check_share, model_of
from rltorch.exact.optimum import Optimum, growing, optimise
from rltorch.exact.undiscounted import Unbounded, optimise_undiscounted


@dataclass(frozen=True)
class Solution:
    """At gamma 1, a state where every policy may circle at a cost for ever is worth -inf."""

    mdp: MDP
    gamma: float
    q: Tensor  # [states, actions]
    v: Tensor  # [states]
    policy: Tensor  # [states]
    iterations: int
    error: Tensor  # [states]: the true V* is no further than this from `v`

    @property
    def value(self) -> float:
        """The mean of V* over the start states."""
        return self.mdp.at_start(self.v).item()


def policy_iteration(mdp: MDP, gamma: float) -> Solution:
    """Evaluate the policy exactly and make it greedy, until no action changes (Howard, 1960).

    Each round looks further ahead than the last.
    """
    best, policy = _optimise(mdp, gamma, growing())
    return _solution(mdp, gamma, best, policy, best.rounds)


def value_iteration(mdp: MDP, gamma: float) -> Solution:
    """Apply V(s) <- max Q(s, a) to every state, again and again (Bellman, 1957).

    Whenever the best actions stop changing, it jumps to the values that those actions lead to.
    """
    best, policy = _optimise(mdp, gamma, repeat(1000 + model_of(mdp).states))
    return _solution(mdp, gamma, best, policy, best.sweeps)


def _optimise(mdp: MDP, gamma: float, sweeps: Iterable[int]) -> tuple[Optimum, np.ndarray]:
    check_share("gamma", gamma)
    model = model_of(mdp)
    steps = model.steps
    if gamma < 1:
        best = optimise(steps, gamma, graph.route(steps, np.ones(len(steps.state), dtype=bool)), sweeps)
        return best, graph.route(steps, best.ties)
    best, policy = optimise_undiscounted(steps, sweeps)
    if np.isinf(best.v[model.start > 0]).any():
        raise Unbounded(
            "gamma=1 needs episodes that end, and here they may go on for ever under any policy. "
            "Use a gamma below 1, a horizon or the average reward."
        )
    return best, policy


def _solution(mdp: MDP, gamma: float, best: Optimum, policy: np.ndarray, iterations: int) -> Solution:
    model = model_of(mdp)
    q = model.by_pair(model.steps.reward + gamma * model.steps.expected(best.v[model.steps.target]))
    v, error = torch.from_numpy(best.v), torch.from_numpy(best.error)
    return Solution(mdp, gamma, q, v, model.action(policy), iterations, error)
