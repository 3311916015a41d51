"""Problems that are several models: one for each seed, or one before a change and one after."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

MAX_OUTCOMES = 50_000_000


@dataclass(frozen=True)
class Family(Problem):
    """A different model for each seed. `mdp` is the first."""

    build: Callable[[int], MDP] | None = None
    mdps: list[MDP] = field(default_factory=list)

    def for_runs(self, seed: int, numbers: range) -> "Family":
        """With a model for each run. Under seed=0 a run's number is the seed of its model."""
        assert self.mdp is not None and self.build is not None
        if len(numbers) * len(self.mdp.pair) > MAX_OUTCOMES:
            raise UserError(
                f"{len(numbers):,} models of {len(self.mdp.pair):,} outcomes are too many: "
                f"the limit is {MAX_OUTCOMES:,} outcomes in all. Use fewer seeds."
            )
        mdps = [self.build((seed * 0x9E3779B1 + number) % 2**32) for number in numbers]
        for mdp in mdps:
            if (mdp.legal.shape, mdp.time_limit, mdp.later) != (self.mdp.legal.shape, self.mdp.time_limit, None):
                raise UserError(
                    f"{self.name} gave an {mdp} for one seed and an {self.mdp} for another. "
                    "All must have the same states=, actions= and time_limit=, and none may change."
                )
        return replace(self, mdp=mdps[0], mdps=mdps)


@dataclass(frozen=True)
class Variants:
    """The models of a problem, which share their states and actions."""

    mdps: list[MDP]
    by_seed: bool = False
    change_at: int | None = None  # the step of a run after which the second holds

    @classmethod
    def of(cls, problem: Problem) -> "Variants":
        assert problem.mdp is not None
        if isinstance(problem, Family):
            return cls(problem.mdps, by_seed=True)
        if later := problem.mdp.later:
            return cls([problem.mdp, later[1]], change_at=later[0])
        return cls([problem.mdp])

    def which(self, seed: int, steps: int) -> int:
        return seed if self.by_seed else int(self.change_at is not None and steps >= self.change_at)
