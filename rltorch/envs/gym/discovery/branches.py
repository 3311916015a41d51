"""Running a function once for every way that its random draws can fall."""

import random
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

from rltorch.envs.gym.discovery.loops import Loops
from rltorch.envs.gym.discovery.signals import Doubt, Halt
from rltorch.envs.gym.discovery.traces import Draw, Leaf, Script, Trace, Weights, at_random, first

MAX_OPTIONS = 50_000  # of one draw
LONG, LONGEST = 24, 3_000  # draws in one run: that suggest a loop, and that are too many


class Branches:
    """Every stand-in for a generator draws by `pick`."""

    def __init__(self) -> None:
        self.runs = 0
        self.draws = 0
        self.loops = False  # whether a loop has been met, which calls for the slower search
        self._choices: list[int] = []
        self._draws: list[Draw] = []
        self._beyond: Callable[[Weights], int] = first

    def pick(self, weights: Weights) -> int:
        self.draws += 1
        at = len(self._draws)
        self._draws.append((weights, _place() if self.loops else None))
        if at == len(self._choices):
            if at >= (LONGEST if self.loops else LONG):
                raise Halt
            self._choices.append(self._beyond(weights))
        choice = self._choices[at]
        if choice >= len(weights) or not weights[choice] > 0:  # the script was written for other draws
            del self._choices[at:]
            raise Halt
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
        trace = self.follow((), partial(at_random, rng))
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
        except Halt:
            result = None
        return Trace(result, tuple(self._choices[: len(self._draws)]), self._draws)

    def _plain(self) -> list[Leaf] | None:
        """Turn the choices as an odometer turns its wheels. None if a run draws on and on."""
        leaves: list[Leaf] = []
        script: Script | None = ()
        expected: list[Draw] = []
        while script is not None:
            trace = self.follow(script, first)
            if trace.halted:
                return None
            trace.check_replay(expected[: len(script)])
            probability = 1.0
            for choice, (weights, _) in zip(trace.choices, trace.draws, strict=True):
                probability *= weights[choice]
            leaves.append(Leaf(trace.choices, probability, trace.result))
            script, expected = _next_script(trace), trace.draws
        return leaves


def _next_script(trace: Trace) -> Script | None:
    for at in reversed(range(len(trace.choices))):
        weights = trace.draws[at][0]
        for choice in range(trace.choices[at] + 1, len(weights)):
            if weights[choice] > 0:
                return (*trace.choices[:at], choice)
    return None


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
