"""What is searched. A candidate is some keys with one value each, and follows from what any user could know."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rltorch.agents.parts.schedules import LEVELS
from rltorch.config.overrides import Values
from rltorch.config.schema import Config
from rltorch.envs.spaces import Bins, Product, Space

ALPHAS = (1, 0.3, 0.1, 0.02)
POWERS = (0.5, 0.6, 0.75, 1)
FALLS = ((1, 0.1), (0.3, 0.01))  # a step size at the start of training, and at its end
# Exploration that is light, usual, heavy and at its most: as epsilon, or else in units of the largest reward.
STRENGTHS = {"epsilon_greedy": (0.01, 0.1, 0.5, 1), "boltzmann": (0.01, 0.1, 0.5, 2), "ucb": (0.03, 0.3, 1, 3)}
DECAYS = {"exponential": ("explore.rate", (0.99, 0.999, 0.9999)), "visits": ("explore.power", (0.25, 0.5))}
EVEN_BINS = (3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
FINEST = 4  # of those that the budget allows, how many are tried

T = TypeVar("T")


class SearchSpace:
    """`given` are the keys that the user set, and `steps` about how many a run takes."""

    def __init__(self, config: Config, given: set[str], rewards: tuple[float, float], steps: int) -> None:
        self.config, self.given, self.rewards, self.steps = config, given, rewards, steps

    def candidates(self, most: int) -> list[Values]:
        """At most so many, unless the user's lists make more. Each point of those lists is among them."""
        lists = {key: values for key, values in self.config.grids().items() if len(values) > 1}
        theirs = [dict(zip(lists, point, strict=True)) for point in itertools.product(*lists.values())]
        parts = (self._step_sizes(), self._explorations(), self._first_values())
        usual, *others = [a | b | c for a, b, c in itertools.product(*map(self._left_open, parts))]
        if len(theirs) * (1 + len(others)) <= most:
            return [ours | point for ours in (usual, *others) for point in theirs]
        random.Random(0).shuffle(others)
        pairs = zip(itertools.cycle([usual, *others]), itertools.cycle(theirs), strict=False)
        return distinct(ours | point for ours, point in itertools.islice(pairs, max(most, len(theirs))))

    def _left_open(self, options: Iterable[Values]) -> list[Values]:
        return distinct({key: value for key, value in each.items() if key not in self.given} for each in options)

    def _step_sizes(self) -> Iterator[Values]:
        """The run's own comes first. A key of one schedule chooses that schedule."""
        own = self.config.lr.name
        options: list[Values] = [{"lr": "constant", "lr.alpha": alpha} for alpha in ALPHAS]
        options += [{"lr": "polynomial", "lr.power": power} for power in POWERS]
        for first, last in FALLS:
            b = rounded(self.steps * last / (first - last))
            options.append({"lr": "inverse_time", "lr.a": rounded(first * b), "lr.b": b})
        is_chosen = any(key.partition(".")[0] == "lr" for key in self.given)
        yield {"lr": own} | {key: grid[0] for key, grid in self.config.grids().items() if key.startswith("lr.")}
        yield from (option for option in options if option["lr"] == own or not is_chosen)

    def _explorations(self) -> Iterator[Values]:
        keys = self.config.explore
        if keys.name is None:
            yield {}
            return
        level = LEVELS[keys.name]
        unit = 1 if keys.name == "epsilon_greedy" else max(map(abs, self.rewards)) or 1
        light, usual, heavy, most = (rounded(unit * strength) for strength in STRENGTHS[keys.name])
        if "explore.decay" not in self.given:
            yield from ({"explore.decay": "none", level: each} for each in (usual, light, heavy))
            yield from ({"explore.decay": "linear", level: each} for each in (usual, most))
        elif keys.decay in DECAYS:
            pace, values = DECAYS[keys.decay]
            yield from ({level: each, pace: value} for each in (usual, most) for value in values)
        else:
            yield from ({level: each} for each in (usual, light, heavy, most))

    def _first_values(self) -> Iterator[Values]:
        """No optimism, the best reward once, and the best reward at every step that counts."""
        config = self.config
        if config.init is not None or config.algo.code.estimates == "policy":
            yield {}
            return
        assert config.horizon is not None
        low, high = self.rewards
        best = high or abs(low) or 1  # random play may have missed the only reward
        steps = min(config.horizon, 1 / max(1 - max(config.gamma), 1e-9))
        yield from ({"q_init": value} for value in (0, rounded(abs(best)), rounded(best * steps)))


def bins_of(space: Space) -> list[int]:
    """For each float in a space."""
    if isinstance(space, Product):
        return [count for part in space.parts for count in bins_of(part)]
    return [space.n] if isinstance(space, Bins) else []


def binnings(bins: list[int], most: float) -> list[list[int]]:
    """Others to try, with at most so many bins in all: equal ones, and these made coarser or finer."""
    allowed = [n for n in EVEN_BINS if n ** len(bins) <= most]
    options = [[n] * len(bins) for n in allowed[-FINEST:]]
    options += [[n if n == 1 else max(2, round(n * factor)) for n in bins] for factor in (0.5, 1.5, 2)]
    options += [[*bins[:k], max(3, 2 * n), *bins[k + 1 :]] for k, n in enumerate(bins)]
    return [option for option in distinct(options) if option != bins and math.prod(option) <= most]


def rounded(value: float) -> float:
    """To two digits, as one would type it."""
    return float(f"{value:.2g}")


def distinct(items: Iterable[T]) -> list[T]:
    return list({repr(item): item for item in items}.values())
