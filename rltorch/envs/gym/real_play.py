"""Checking a model against random play in the real environment."""

import math
import random
from collections import Counter, defaultdict
from functools import cache
from typing import Any, NamedTuple

from rltorch.envs.gym.instance import Instance
from rltorch.envs.problem import Problem
from rltorch.exact.mdp import MDP

SIGMAS = 6  # a count may stray this far from its mean; a true model does so once in a billion

Belief = tuple[tuple[int, float], ...]  # the model states that play may be in, with their probabilities
Cause = tuple[int, int] | None  # an observation and an action, or a reset


class Effect(NamedTuple):
    """What a learner can tell of an outcome."""

    observation: int | None  # none after termination
    reward: float | None  # none where it is noisy


class Forecast(NamedTuple):
    probabilities: dict[Effect, float]
    beliefs: dict[Effect, Belief]  # after each effect
    mean: float  # of the reward
    variance: float
    noisy: bool


def disagreement(env: Any, problem: Problem, mdp: MDP, steps: int, seed: int = 0, truncation: bool = False) -> str:
    """An outcome that the model lacks, or whose count is far from its probability. Empty if there is none.

    With `truncation`, episodes must also be cut exactly at the model's time limit.
    """
    play = Play(problem, mdp, truncation)
    try:
        play.run(env, seed, steps)
        play.check_counts()
    except _Disagreement as found:
        return str(found)
    return ""


class _Disagreement(Exception):
    pass


class Play:
    """Follows real episodes in the model, where an observation may leave several states possible."""

    def __init__(self, problem: Problem, mdp: MDP, truncation: bool) -> None:
        self.problem = problem
        self.mdp = mdp
        self.truncation = truncation
        self.seen_as = list(range(mdp.n_states)) if mdp.seen_as is None else mdp.seen_as.tolist()
        self.pairs = mdp.pair.numpy()
        self.legal = mdp.legal.numpy()
        self.forecast = cache(self._forecast)
        self.trials: Counter[tuple[Cause, Belief]] = Counter()
        self.counts: Counter[tuple[Cause, Effect]] = Counter()
        self.surprises: defaultdict[Cause, list[float]] = defaultdict(list)  # noisy rewards, standardised

    def run(self, env: Any, seed: int, steps: int) -> None:
        real, rng = Instance(env, self.problem), random.Random(f"not the environment's {seed}")
        belief: Belief = ()
        for step in range(steps):
            if not belief:
                state, mask = real.reset(None if step else seed)
                belief = self._observe(None, (), state, 0.0)
            legal = self.legal[belief[0][0]]
            if mask is not None and (mask != legal).any():
                raise _Disagreement(f"{self._where((state, None))}, the mask is another")
            cause = state, rng.choice(legal.nonzero()[0].tolist())
            state, mask, reward, terminated, truncated = real.step(cause[1])
            belief = self._observe(cause, belief, None if terminated else state, reward)
            if self.truncation and not terminated and truncated != (real.age == self.mdp.time_limit):
                raise _Disagreement(f"{self._where(cause)}, truncated was {truncated} at step {real.age}")
            if terminated or truncated:
                belief = ()

    def _observe(self, cause: Cause, belief: Belief, observation: int | None, reward: float) -> Belief:
        forecast = self.forecast(belief, cause and cause[1])
        effect = Effect(observation, None if forecast.noisy else _rounded(reward))
        self.trials[cause, belief] += 1
        self.counts[cause, effect] += 1
        if forecast.noisy:
            self.surprises[cause].append((reward - forecast.mean) / math.sqrt(forecast.variance))
        if effect not in forecast.probabilities:
            what = "an end" if observation is None else f"observation {self.problem.observations.label(observation)}"
            raise _Disagreement(f"{self._where(cause)}, {what} with reward {reward:g} came, and has probability 0")
        return forecast.beliefs[effect]

    def _forecast(self, belief: Belief, action: int | None) -> Forecast:
        outcomes = self._outcomes(belief, action)
        noisy = any(noise for *_, noise, _ in outcomes)
        ahead: defaultdict[Effect, Counter[int]] = defaultdict(Counter)
        for state, terminated, reward, _, p in outcomes:
            ahead[Effect(None if terminated else self.seen_as[state], None if noisy else _rounded(reward))][state] += p
        probabilities = {effect: float(states.total()) for effect, states in ahead.items()}
        beliefs = {
            effect: tuple((state, p / probabilities[effect]) for state, p in states.items() if p > 0)
            for effect, states in ahead.items()
        }
        mean = sum(p * reward for *_, reward, _, p in outcomes)
        variance = sum(p * ((reward - mean) ** 2 + noise**2) for *_, reward, noise, p in outcomes)
        return Forecast(probabilities, beliefs, mean, variance, noisy)

    def _outcomes(self, belief: Belief, action: int | None) -> list[Any]:
        """Each next state, with terminated, the reward, its noise and the probability."""
        mdp = self.mdp
        if action is None:
            return [(state, False, 0.0, 0.0, p) for state, p in enumerate(mdp.start.tolist()) if p > 0]
        outcomes = []
        for state, weight in belief:
            pair = state * mdp.n_actions + action
            rows = slice(*self.pairs.searchsorted([pair, pair + 1]))
            columns = (mdp.next_state, mdp.terminated, mdp.reward, mdp.noise, mdp.probability)
            for *outcome, p in zip(*(column.numpy()[rows].tolist() for column in columns), strict=True):
                if weight * p > 0:
                    outcomes.append((*outcome, weight * p))
        return outcomes

    def check_counts(self) -> None:
        means: defaultdict[tuple[Cause, Effect], float] = defaultdict(float)
        variances: defaultdict[tuple[Cause, Effect], float] = defaultdict(float)
        for (cause, belief), n in self.trials.items():
            for effect, p in self.forecast(belief, cause and cause[1]).probabilities.items():
                means[cause, effect] += n * p
                variances[cause, effect] += n * p * max(1 - p, 0)
        for key, mean in means.items():
            if abs(self.counts[key] - mean) > SIGMAS * math.sqrt(variances[key]) + 5:
                came = f"an outcome came {self.counts[key]} times where {mean:.0f} were due"
                raise _Disagreement(f"{self._where(key[0])}, {came}")
        for cause, surprises in self.surprises.items():
            if len(surprises) >= 30 and abs(sum(surprises)) > 2 * SIGMAS * math.sqrt(len(surprises)):
                raise _Disagreement(f"{self._where(cause)}, the rewards have another mean")

    def _where(self, cause: tuple[int, int | None] | None) -> str:
        if cause is None:
            return "at the start"
        state, action = cause
        where = f"in state {self.problem.observations.label(state)}"
        return where if action is None else f"{where}, action {self.problem.actions.label(action)}"


def _rounded(reward: float) -> float:
    """To the digits that a table's rewards and a step's have in common."""
    return round(reward, 5)
