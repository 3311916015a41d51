"""What a Markov chain earns, whether or not it ends."""

import numpy as np

from rltorch.exact import graph
from rltorch.exact.equations import Equations
from rltorch.exact.inverses import SMALL_LOOP, Jumps, quick_inverses
from rltorch.exact.steps import EPSILON, Bounded, Steps


def stuck(chain: Steps) -> np.ndarray:
    """[states]: those from which the episode never ends."""
    return ~graph.leads_to(chain, chain.ending > 0)


def values(chain: Steps, gamma: float, batched: bool = False) -> np.ndarray:
    """Expected discounted return.

    At gamma 1 it is -inf where the chain may enter a loop that costs on average, +inf for a loop that pays, and NaN
    where it may enter both. A loop that breaks even is worth the long-run mean of its running total.
    """
    if gamma < 1 or not (endless := stuck(chain)).any():
        return Equations(chain, gamma, batched).values(chain.reward)
    run = LongRun(chain, batched=batched, stuck=endless)
    gain, error = run.loop_mean(chain.reward, chain.stake)
    up, down = graph.leads_to(chain, gain > error), graph.leads_to(chain, gain < -error)
    finite = run.centred(run.equations.values(np.where(run.home | up | down, 0, chain.reward)))
    return np.select([up & down, up, down], [np.nan, np.inf, -np.inf], finite)


class LongRun:
    """Averages over an endless run. Each loop that is never left has a home state, and a lap runs from home to home.

    `time` is how long each state's step takes. `stuck` may narrow down where such loops can be.
    """

    def __init__(
        self, chain: Steps, time: np.ndarray | None = None, batched: bool = False, stuck: np.ndarray | bool = True
    ) -> None:
        self.chain, self.time = chain, np.ones(chain.states) if time is None else time
        self.label = graph.components(chain.source, chain.target, chain.states)
        leaves = (chain.ending > 0) | chain.any_edge(self.label[chain.source] != self.label[chain.target])
        self.looping = stuck & (np.bincount(self.label, leaves) == 0)[self.label]
        self.home = self._homes(batched)
        self.equations = Equations(chain.stopped(self.home), 1, batched)
        self.lap_time = self._lap(self.time)

    def loop_mean(self, reward: np.ndarray, stake: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[states]: each loop's reward per unit of time, at its home and 0 elsewhere; and a bound on its error."""
        away = self.equations.solve(*(np.where(self.looping & ~self.home, x, 0) for x in (reward, stake)))
        lap = reward + self.chain.expected(away.value[self.chain.target])
        size = stake + self.chain.expected(np.abs(away.value)[self.chain.target])
        error = 2 * self.chain.rounding * size + self.chain.expected(away.error[self.chain.target])
        return self._per_time(lap), self._per_time(error) + 8 * EPSILON * np.abs(self._per_time(lap))

    def mean(self, reward: np.ndarray) -> np.ndarray:
        """[states]: the long-run reward per unit of time."""
        return self.equations.values(self._per_time(self._lap(reward)))

    def gain(self) -> Bounded:
        """The mean of the chain's own rewards, with a bound."""
        gain, error = self.loop_mean(self.chain.reward, self.chain.stake)
        return self.equations.solve(gain, np.abs(gain) + error / self.chain.rounding)

    def relative_values(self, gain: Bounded) -> Bounded:
        """How much more than the gain each state earns on its way home."""
        reward = self.chain.reward - gain.value * self.time
        stake = self.chain.stake + (np.abs(gain.value) + gain.error / self.chain.rounding) * self.time
        return self.equations.solve(np.where(self.home, 0, reward), np.where(self.home, 0, stake))

    def centred(self, relative: np.ndarray) -> np.ndarray:
        """The bias: relative values, shifted to have a long-run mean of 0."""
        return np.asarray(relative - self.mean(relative * self.time))

    def _lap(self, reward: np.ndarray) -> np.ndarray:
        away = self.equations.values(np.where(self.looping & ~self.home, reward, 0))
        return np.asarray(reward + self.chain.expected(away[self.chain.target]))

    def _per_time(self, lap: np.ndarray) -> np.ndarray:
        return np.asarray(np.divide(lap, self.lap_time, out=np.zeros(len(lap)), where=self.home))

    @np.errstate(all="ignore")
    def _homes(self, batched: bool) -> np.ndarray:
        """The state where each loop spends most time. From a rare one, laps would be too long to add up."""
        chain = self.chain
        moves = self.looping[chain.source] & (chain.source != chain.target)
        source, chance = chain.source[moves], chain.probability[moves]
        out = np.bincount(source, chance, chain.states)
        backwards = Jumps(chain.states, chain.target[moves], source, 0.9999 * chance / out[source])
        visits = np.ones(chain.states)
        for inverse in quick_inverses(backwards, batched):
            if np.isfinite(visits := inverse(np.ones(chain.states))).all():
                # Those are the visits in some 10,000 moves. Each further pass tells rarer states apart.
                for _ in range(5 if batched or chain.states <= SMALL_LOOP else 0):
                    visits = inverse(visits)
                break
        states = np.flatnonzero(self.looping)
        states = states[np.argsort(-(visits / out)[states], kind="stable")]
        home = np.zeros(chain.states, dtype=bool)
        home[states[np.unique(self.label[states], return_index=True)[1]]] = True
        return home
