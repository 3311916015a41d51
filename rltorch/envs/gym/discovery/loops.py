"""The outcomes of code that draws until it succeeds, whose paths are endless.

A *detour* is a series of choices that leads from a draw back to the same draw, and changes nothing
that follows. Leaving out the detours, and scaling up the other paths, gives the exact probabilities.
"""

import math
import random
from collections.abc import Callable
from functools import partial
from itertools import chain, cycle, islice

from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.discovery.traces import Draw, Leaf, Script, Trace, Weights, at_random, halt

DEEPEST = 200  # draws on one path
NEGLIGIBLE = 1e-14  # a loop is cut where it is this unlikely to have lasted
REPLAYS = 6  # endings that each detour is tried with, at the least


class Loops:
    def __init__(self, follow: Callable[[Script, Callable[[Weights], int]], Trace]) -> None:
        self.follow = follow
        self.rng = random.Random(0)
        self.samples: dict[Script, list[Leaf | Trace]] = {}  # a few whole paths that begin with a script

    def below(self, script: Script, expected: list[Draw], reach: float) -> list[Leaf]:
        """The paths that begin with `script`, with probabilities given that. `reach` is its own probability."""
        trace = self.follow(script, halt)
        trace.check_replay(expected)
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
        return self._branch(script, trace.draws, reach)

    def _branch(self, script: Script, draws: list[Draw], reach: float) -> list[Leaf]:
        leaves = [
            leaf._replace(probability=weight * leaf.probability)
            for choice, weight in enumerate(draws[-1][0])
            if weight > 0
            for leaf in self.below((*script, choice), draws, reach * weight)
        ]
        detours = [leaf.choices[len(script) :] for leaf in leaves if leaf.back_to == len(script)]
        if not detours:
            return leaves
        others = [leaf for leaf in leaves if leaf.back_to != len(script)]
        endings = [leaf for leaf in others if leaf.back_to is None]
        again = sum(leaf.probability for leaf in leaves if leaf.back_to == len(script))
        if not endings or again > 0.98:
            raise Doubt("it has a loop that draws until it succeeds, and seldom does. Choose among the valid values")
        if counterexample := self._counterexample(script, detours, endings):
            self.samples[script].append(counterexample)
            return self._branch(script, draws, reach)
        self._check_repeats(script, detours, endings, again)
        return [leaf._replace(probability=leaf.probability / (1 - again)) for leaf in others]

    def _seems_a_detour(self, script: Script, detour: Script) -> bool:
        if script not in self.samples:
            self.samples[script] = [self.follow(script, partial(at_random, self.rng))]
        samples = self.samples[script]
        # Eight times over, since a loop with few tries is better gone through in full.
        return self._ends_alike(script, detour * 8, samples[0]) and all(
            self._ends_alike(script, detour, sample) for sample in samples
        )

    def _counterexample(self, script: Script, detours: list[Script], endings: list[Leaf]) -> Leaf | None:
        """An ending that does not follow a detour as it would follow none. Each is tried at least once."""
        pairs = list(zip(cycle(detours), endings))
        for detour in detours:
            pairs += [(detour, ending) for ending in self.rng.sample(endings, min(REPLAYS, len(endings)))]
        tried = {(detour, ending.choices): ending for detour, ending in pairs}
        return next((each for (detour, _), each in tried.items() if not self._ends_alike(script, detour, each)), None)

    def _check_repeats(self, script: Script, detours: list[Script], endings: list[Leaf], again: float) -> None:
        """Nothing may change after ever more detours, until so many are too unlikely to matter."""
        most = math.ceil(math.log(NEGLIGIBLE, again))
        for times, ending in zip((*range(2, min(most, 50)), most), cycle(endings)):
            if not self._ends_alike(script, tuple(chain(*islice(cycle(detours), times))), ending):
                raise Doubt("a loop that draws again counts its tries. Choose among the valid values in one draw")

    def _ends_alike(self, script: Script, detour: Script, ending: Leaf | Trace) -> bool:
        longer = script + detour + ending.choices[len(script) :]
        trace = self.follow(longer, halt)
        return not trace.halted and trace.choices == longer and trace.result == ending.result
