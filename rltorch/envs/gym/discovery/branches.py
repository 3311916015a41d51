"""Running a function once for every way that its random draws can fall."""

import math
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

from rltorch.envs.gym.discovery.signals import Doubt, Signal

MAX_OPTIONS = 50_000  # of one draw
LONG, LONGEST = 24, 3_000  # draws in one run: that suggest a loop, and that are too many
DEEPEST = 200  # draws on a path through loops
NEGLIGIBLE = 1e-14  # a loop is cut where it is this unlikely to have lasted

Script = tuple[int, ...]  # the option that each draw takes
Weights = Sequence[float]  # the probability of each option


class Trace(NamedTuple):
    """One run. One that was halted has no result, and its last draw has no choice."""

    result: Hashable
    choices: Script
    draws: list[tuple[Weights, Hashable]]  # with the place in the code, where loops are looked for

    @property
    def halted(self) -> bool:
        return len(self.draws) > len(self.choices)


class Leaf(NamedTuple):
    """A path that ends with a result, or else comes back to the draw after its first `back_to` choices."""

    choices: Script
    probability: float
    result: Hashable = None
    back_to: int | None = None


class _Halt(Signal):
    """Ends a run at a draw."""


class Branches:
    """Every stand-in for a generator draws by `pick`."""

    def __init__(self) -> None:
        self.runs = 0
        self.loops = False  # whether a loop has been met, which calls for the slower search
        self._choices: list[int] = []
        self._draws: list[tuple[Weights, Hashable]] = []
        self._beyond: Callable[[Weights], int] = _first

    def pick(self, weights: Weights) -> int:
        at = len(self._draws)
        self._draws.append((weights, _place() if self.loops else None))
        if at == len(self._choices):
            if at >= (LONGEST if self.loops else LONG):
                raise _Halt
            self._choices.append(self._beyond(weights))
        choice = self._choices[at]
        if choice >= len(weights) or not weights[choice] > 0:  # the script was written for other draws
            del self._choices[at:]
            raise _Halt
        return choice

    def below(self, n: int) -> int:
        """One of 0 to n - 1, all equally likely."""
        if n < 1:
            raise ValueError("a draw from an empty range")
        return self.pick(_even(n)) if n > 1 else 0

    def outcomes(self, run: Callable[[], Hashable], most_runs: int) -> dict[Any, float]:
        """The probability of each result of `run`."""
        self._run = run
        self._last_run = self.runs + most_runs
        leaves = None if self.loops else self._plain()
        if leaves is None:
            self.loops = True
            leaves = Loops(self.follow).below((), [], 1.0)
        totals: defaultdict[Any, float] = defaultdict(float)
        for leaf in leaves:
            totals[leaf.result] += leaf.probability
        if abs(sum(totals.values()) - 1) > 1e-9:
            raise Doubt("it has a loop of random draws that need not end")
        return totals

    def sample(self, run: Callable[[], Any], rng: random.Random) -> Any:
        """One result of `run`, drawn at random. None if it draws on and on."""
        self._run = run
        self._last_run = self.runs + 1
        trace = self.follow((), partial(_at_random, rng))
        self.loops |= trace.halted
        return trace.result

    def follow(self, script: Script, beyond: Callable[[Weights], int]) -> Trace:
        """Run with the draws that `script` gives. `beyond` makes any others."""
        self.runs += 1
        if self.runs > self._last_run:
            raise Doubt("one reset or step can fall in too many ways. Draw fewer numbers in it, or from smaller ranges")
        self._choices, self._draws, self._beyond = list(script), [], beyond
        try:
            result = self._run()
        except _Halt:
            result = None
        return Trace(result, tuple(self._choices[: len(self._draws)]), self._draws)

    def _plain(self) -> list[Leaf] | None:
        """Turn the choices as an odometer turns its wheels. None if a run draws on and on."""
        leaves: list[Leaf] = []
        script: Script | None = ()
        expected: list[tuple[Weights, Hashable]] = []
        while script is not None:
            trace = self.follow(script, _first)
            if trace.halted:
                return None
            _check_replay(trace, expected[: len(script)])
            probability = 1.0
            for choice, (weights, _) in zip(trace.choices, trace.draws, strict=True):
                probability *= weights[choice]
            leaves.append(Leaf(trace.choices, probability, trace.result))
            script, expected = _next_script(trace), trace.draws
        return leaves


class Loops:
    """The search for code that draws until it succeeds, whose paths are endless.

    A *detour* is a series of choices that leads from a draw back to the same draw, and changes nothing
    that follows. Leaving out the detours, and scaling up the other paths, gives the exact probabilities.
    """

    def __init__(self, follow: Callable[[Script, Callable[[Weights], int]], Trace]) -> None:
        self.follow = follow
        self.at_random = partial(_at_random, random.Random(0))
        self.samples: dict[Script, list[Trace]] = {}  # a few whole runs that begin with a script

    def below(self, script: Script, expected: list[tuple[Weights, Hashable]], reach: float) -> list[Leaf]:
        """The paths that begin with `script`, with probabilities given that. `reach` is its own probability."""
        trace = self.follow(script, _halt)
        _check_replay(trace, expected)
        if not trace.halted:
            return [Leaf(script, 1.0, trace.result)]
        if len(script) > DEEPEST:
            raise Doubt(f"it draws over {DEEPEST} random numbers in one reset or step")
        earlier = [at for at, draw in enumerate(trace.draws[:-1]) if draw == trace.draws[-1]]
        for at in reversed(earlier[-4:]):
            if self._seems_a_detour(script[:at], script[at:]):
                return [Leaf(script, 1.0, back_to=at)]
        if earlier and reach < NEGLIGIBLE:
            return []

        leaves = [
            leaf._replace(probability=weight * leaf.probability)
            for choice, weight in enumerate(trace.draws[-1][0])
            if weight > 0
            for leaf in self.below((*script, choice), trace.draws, reach * weight)
        ]
        detours = [leaf for leaf in leaves if leaf.back_to == len(script)]
        if not detours:
            return leaves
        others = [leaf for leaf in leaves if leaf.back_to != len(script)]
        again = sum(leaf.probability for leaf in detours)
        self._verify(script, detours, [leaf for leaf in others if leaf.back_to is None], again)
        return [leaf._replace(probability=leaf.probability / (1 - again)) for leaf in others]

    def _seems_a_detour(self, script: Script, detour: Script) -> bool:
        if script not in self.samples:
            self.samples[script] = [self.follow(script, self.at_random) for _ in range(2)]
        return all(
            not sample.halted and self._ends_alike(script, detour * times, sample)
            for times, sample in zip((1, 8), self.samples[script], strict=True)
        )

    def _verify(self, script: Script, detours: list[Leaf], endings: list[Leaf], again: float) -> None:
        """Replay every ending after a detour, and after ever more of them until that is too unlikely to matter."""
        if not endings or again > 0.98:
            raise Doubt("it has a loop that draws until it succeeds, and seldom does. Choose among the valid values")
        rounds = [leaf.choices[len(script) :] for leaf in detours]
        most = math.ceil(math.log(NEGLIGIBLE, again))
        repeats = [tuple(chain(*islice(cycle(rounds), times))) for times in (*range(2, min(most, 40)), most)]
        prefixes = [*islice(cycle(rounds), max(len(rounds), len(endings))), *repeats]
        for prefix, ending in zip(prefixes, cycle(endings)):
            if not self._ends_alike(script, prefix, ending):
                raise Doubt("a loop that draws again counts its tries. Choose among the valid values in one draw")

    def _ends_alike(self, script: Script, detour: Script, ending: Leaf | Trace) -> bool:
        longer = script + detour + ending.choices[len(script) :]
        trace = self.follow(longer, _halt)
        return not trace.halted and trace.choices == longer and trace.result == ending.result


def _at_random(rng: random.Random, weights: Weights) -> int:
    return rng.choices(range(len(weights)), weights)[0]


def _first(weights: Weights) -> int:
    return next(choice for choice, weight in enumerate(weights) if weight > 0)


def _halt(weights: Weights) -> int:
    raise _Halt


def _next_script(trace: Trace) -> Script | None:
    for at in reversed(range(len(trace.choices))):
        weights = trace.draws[at][0]
        for choice in range(trace.choices[at] + 1, len(weights)):
            if weights[choice] > 0:
                return (*trace.choices[:at], choice)
    return None


def _check_replay(trace: Trace, expected: list[tuple[Weights, Hashable]]) -> None:
    if trace.draws[: len(expected)] != expected:
        raise Doubt("from one state it does not always make the same draws, so it keeps state elsewhere, as in a cache")


@lru_cache(256)
def _even(n: int) -> Weights:
    if n > MAX_OPTIONS:
        raise Doubt(f"it draws one of {n:,} values, and the limit is {MAX_OPTIONS:,}")
    return (1 / n,) * n


def _place() -> Hashable:
    """Where the present run stands in each of its functions."""
    positions = []
    frame: Any = sys._getframe(1)
    while frame and frame.f_code is not Branches.follow.__code__:
        positions.append((id(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    return tuple(positions)
