"""A chain's Bellman equations, solved to the last digit in every state, however the states' values differ in size."""

from collections.abc import Callable

import numpy as np

from rltorch.exact.inverses import Inverse, Jumps, Reduction, quick_inverses
from rltorch.exact.steps import EPSILON, TINY, Bounded, Steps

Tolerance = Callable[[np.ndarray], np.ndarray | float]  # from values to the residuals that may remain
PASSES = 12  # of refinement, before a method counts as having failed


class IllConditioned(Exception):
    """Some part of a batch needs a method of its own."""


class Equations:
    """V = reward + gamma P V, for any rewards. At gamma 1 the chain must be sure to end."""

    def __init__(self, chain: Steps, gamma: float, batched: bool = False) -> None:
        self.chain, self.gamma, self.batched = chain, gamma, batched
        moves = chain.target != chain.row
        source, chance, leak = chain.row[moves], gamma * chain.probability[moves], chain.leak(gamma)
        self.out = leak + np.bincount(source, chance, chain.states)  # 1 - gamma P(s, s), with nothing cancelled
        self.leak = leak / self.out
        self.jumps = Jumps(chain.states, source, chain.target[moves], chance / self.out[source])
        self.untried = quick_inverses(self.jumps, batched)
        self.inverse = self._next_inverse()

    def values(self, reward: np.ndarray) -> np.ndarray:
        """To thirteen digits."""
        slack = 1e-13 * self.leak * self.out
        return self._solve(self.chain.paying(reward), lambda value: slack * np.abs(value)).value

    def solve(self, reward: np.ndarray, stake: np.ndarray) -> Bounded:
        """The values with a bound on their error, which is the value of being paid the residuals."""
        value, rest, residual = self._solve(self.chain.paying(reward, stake), lambda _: 0)
        return Bounded(value, rest, self.at_least(residual))

    def at_least(self, reward: np.ndarray) -> np.ndarray:
        """An upper bound on the values of positive rewards, within a small factor."""
        return 1.5 * np.abs(self._solve(self.chain.paying(reward), lambda _: reward / 4).value)

    @np.errstate(all="ignore")  # a method that fails may overflow
    def _solve(self, chain: Steps, enough: Tolerance) -> Bounded:
        """The `error` here is that of each equation, not of each value."""
        while not isinstance(self.inverse, Reduction):
            if found := self._refine(chain, enough):
                return found
            self.inverse = self._next_inverse()
        rounding = 4 * len(self.inverse.rounds) * chain.rounding.max()
        return Bounded(self.inverse(chain.reward / self.out), np.zeros(chain.states), rounding * chain.stake + TINY)

    def _refine(self, chain: Steps, enough: Tolerance) -> Bounded | None:
        """Solve again for what is left over, until that is no more than rounding in every state."""
        value = rest = np.zeros(chain.states)
        left = chain.reward
        for _ in range(PASSES):
            value, rest = _add(value, rest + self.inverse(left / self.out))
            if not np.isfinite(value).all():
                break
            residual, noise = chain.advantages(value, rest, self.gamma)
            settled = noise + enough(value) + 4 * EPSILON**2 * self.out * np.abs(value)
            if (np.abs(residual) <= settled).all():
                return Bounded(value, rest, np.abs(residual) + noise)
            # Rounding in a large value must not drown what is left in a small one.
            left = np.where(np.abs(residual) > (settled if self.batched else settled / 4), residual, 0)
        return None

    @np.errstate(all="ignore")
    def _next_inverse(self) -> Inverse:
        """Being paid 1 at the end is worth 1. Factors that say otherwise have lost a rare way out to rounding."""
        for inverse in self.untried:
            if np.abs(inverse(self.leak) - 1).max() < 1e-3:
                return inverse
        if self.batched:
            raise IllConditioned
        return Reduction(self.jumps, self.leak)


def _add(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum, and what rounding took from it (Knuth's two-sum)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
