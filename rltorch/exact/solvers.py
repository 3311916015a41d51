"""Value iteration and policy iteration.

Both start from the policy that heads straight for the end of the episode. At gamma 1 that makes
them right, where a start from zeros can settle on a wrong answer. In a maze it makes them quick.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rltorch.errors import UserError
from rltorch.exact.chain import ceiling
from rltorch.exact.mdp import MDP
from rltorch.exact.model import STOP, Model, model_of
from rltorch.exact.values import q_from_v

PRECISION = 1e-12  # relative to `_Setup.scale`
UNBOUNDED = "At gamma=1 some loop of states may pay for ever, and then no value is best. Use a gamma below 1."


@dataclass(frozen=True)
class Solution:
    """At gamma 1, a state where every policy may circle at a cost for ever is worth -inf."""

    mdp: MDP
    gamma: float
    q: Tensor  # [states, actions]
    v: Tensor  # [states]
    policy: Tensor  # [states]
    iterations: int

    @property
    def value(self) -> float:
        """The mean of V* over the start states."""
        return self.mdp.at_start(self.v).item()


class _Setup:
    """What both methods need: the actions worth considering, and a first policy with finite values."""

    def __init__(self, mdp: MDP, gamma: float) -> None:
        self.mdp, self.gamma, self.model = mdp, gamma, model_of(mdp)
        model = self.model
        self.idling = _idling(model) if gamma == 1 else np.zeros_like(model.legal)
        self.may_stop = np.asarray(self.idling.any(1) | ~model.legal.any(1))
        self.allowed = _safe(model, self.may_stop) if gamma == 1 else model.legal
        self.doomed = ~self.allowed.any(1) & ~self.may_stop
        if (self.doomed & (mdp.start.numpy() > 0)).any():
            raise UserError(
                "gamma=1 needs episodes that end, and here they may go on for ever under any policy. "
                "Use a gamma below 1."
            )
        self.ceiling = ceiling(model.reward)
        self.first = np.where(self.may_stop | self.doomed, STOP, model.route(self.allowed, self.may_stop))

    def scale(self, v: np.ndarray) -> np.ndarray:
        """[states]: the size against which a change in each value is judged."""
        return np.asarray(np.maximum(np.abs(v), min(np.abs(v).max(), self.ceiling)))

    def backup(self, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q, and the best that each state can do."""
        q = np.where(self.allowed, self.model.lookahead(v, self.gamma), -np.inf)
        return q, np.maximum(q.max(1), np.where(self.may_stop | self.doomed, 0, -np.inf))

    def solution(self, v: np.ndarray, iterations: int) -> Solution:
        q, best = self.backup(v)
        slack = 10 * PRECISION * np.abs(best)
        ties = np.where(self.doomed[:, None], self.model.legal, q >= (best - slack)[:, None])
        # Where the episode cannot be ended without loss, the best is a loop that costs nothing.
        rests = self.idling.any(1) & (best <= 0) & (self.model.distances(ties) == np.inf)
        policy = self.model.route(np.where(rests[:, None], self.idling, ties), rests)
        values = torch.from_numpy(np.where(self.doomed, -np.inf, best))
        return Solution(
            self.mdp, self.gamma, q_from_v(self.mdp, values, self.gamma), values, torch.from_numpy(policy), iterations
        )


def policy_iteration(mdp: MDP, gamma: float) -> Solution:
    """Evaluate the policy exactly and make it greedy, until no action changes (Howard, 1960)."""
    setup = _Setup(mdp, gamma)
    policy = setup.first
    for rounds in range(1, 1000 + mdp.n_states):
        v = setup.model.follow(policy).values(gamma)
        if not np.isfinite(v).all():
            raise UserError(UNBOUNDED)
        q, best = setup.backup(v)
        held = np.where(policy == STOP, 0, q[np.arange(len(q)), policy])
        better = best > held + 100 * PRECISION * setup.scale(v)
        if not better.any():
            return setup.solution(v, rounds)
        policy = np.where(better, q.argmax(1), policy)
    raise UserError(f"Policy iteration did not converge at gamma={gamma}. Use a smaller gamma.")


def value_iteration(mdp: MDP, gamma: float) -> Solution:
    """Apply V(s) <- max Q(s, a) to every state, until no value moves (Bellman, 1957)."""
    setup = _Setup(mdp, gamma)
    v = setup.model.follow(setup.first).values(gamma)
    limit = max(5000, 10**9 // (len(mdp.pair) + 5000))
    for sweeps in range(1, limit + 1):
        old, (_, v) = v, setup.backup(v)
        if (np.abs(v - old) <= PRECISION * setup.scale(v)).all():
            return setup.solution(v, sweeps)
    raise UserError(
        f"Value iteration did not converge in {limit:,} sweeps. "
        + (UNBOUNDED if gamma == 1 else "Use algo=policy_iteration.")
    )


def _idling(model: Model) -> np.ndarray:
    """[states, actions]: the actions by which one can go on for nothing, as long as one likes."""
    free = model.legal & model.by_state((model.reward == 0) & ~model.ends)
    while (leaving := free & model.enters(~free.any(1))).any():
        free &= ~leaving
    return free


def _safe(model: Model, may_stop: np.ndarray) -> np.ndarray:
    """[states, actions]: the actions after which one can still be sure to finish."""
    safe = model.legal.copy()
    while True:
        lost = model.distances(safe, may_stop) == np.inf
        if not (risky := safe & (model.enters(lost) | lost[:, None])).any():
            return safe
        safe &= ~risky
