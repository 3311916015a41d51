"""Successive halving over seeds (Jamieson and Talwalkar, 2016).

Every candidate trains for the whole budget, since optimism and small steps look poor until late. What the
better ones get more of is seeds.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tqdm import tqdm

from rltorch.config.overrides import Values
from rltorch.errors import UserError
from rltorch.report import tables
from rltorch.tuning import space
from rltorch.tuning.command import words
from rltorch.tuning.trials import Trial, Trials

ROUNDS, KEPT = 3, 5  # after a round one in KEPT goes on
MOST_SEEDS = 256  # for a candidate in a round
FINALISTS = 4  # settings with which other bins are tried
STEPS_A_CELL = 100  # that bins must leave a run, on average


@dataclass(frozen=True)
class Budget:
    """In steps and runs, and never in seconds, so that a search repeats."""

    steps: int  # about as many as a run takes
    runs: int  # in a round
    candidates: int


class Search:
    def __init__(self, trials: Trials, budget: Budget, say: Callable[[str], None], progress: bool) -> None:
        self.trials, self.budget, self.say, self.progress = trials, budget, say, progress
        self.tried: list[Trial] = []

    def best(self, candidates: list[Values], rebin: bool) -> Values:
        """Where bins are searched: the settings, then bins for the best of those, then the settings for these bins."""
        ranked = self._halve(candidates, "settings")
        if not rebin or not (others := self._other_bins()):
            return ranked[0].keys
        kin = [trial.keys for trial in ranked if trial.keys.get("lr") == ranked[0].keys.get("lr")][:FINALISTS]
        winner = self._halve([keys | bins for bins in [{}, *others] for keys in kin], "bins and settings")[0].keys
        if "env.bins" not in winner:
            return winner
        return self._halve([keys | {"env.bins": winner["env.bins"]} for keys in candidates], "settings")[0].keys

    def _other_bins(self) -> list[Values]:
        problem = self.trials.problem({})
        bins = space.bins_of(problem.observations)
        other_cells = problem.observations.size // math.prod(bins) * problem.actions.size
        usable: list[Values] = []
        for option in space.binnings(bins, self.budget.steps / STEPS_A_CELL / other_cells):
            with suppress(UserError):  # a float with no known range can only have one bin
                self.trials.problem({"env.bins": option})
                usable.append({"env.bins": option})
        return usable

    def _halve(self, candidates: list[Values], what: str) -> list[Trial]:
        """All of them, the best first."""
        racing = [Trial(keys) for keys in candidates]
        dropped: list[Trial] = []
        self.tried += racing
        for _ in range(ROUNDS if len(racing) > 1 else 0):
            seeds = min(max(1, self.budget.runs // len(racing)), MOST_SEEDS)
            with tqdm(total=len(racing), disable=None if self.progress else True, leave=False) as bar:
                for count in self.trials.run(racing, seeds):
                    bar.update(count)
            racing.sort(key=Trial.merit, reverse=True)
            if racing[0].diverged:
                raise UserError("The values stopped being finite in every setting. Scale down the rewards or gamma.")
            self.say(
                f"{len(racing):,} {what} x {seeds:,} seed{'s' if seeds > 1 else ''}: "
                f"{self.trials.metric} {tables.show(self.score(racing[0]))} with {words(racing[0].keys)}"
            )
            kept = max(2, math.ceil(len(racing) / KEPT))
            racing, dropped = racing[:kept], racing[kept:] + dropped
        return racing + dropped

    def score(self, trial: Trial) -> float:
        """The mean of the metric."""
        merit = trial.merit()[0]
        if merit == -math.inf:
            return math.nan
        return -merit if self.trials.lower_is_better else merit
