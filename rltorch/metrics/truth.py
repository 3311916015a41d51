"""What is exactly known of a model, to measure runs against."""

from functools import cached_property

import torch
from torch import Tensor

from rltorch import exact
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP


class Bounds:
    """What holds for a model whatever the discount."""

    def __init__(self, mdp: MDP, horizon: int, observations: int, partial: bool) -> None:
        self.mdp, self.horizon, self.observations = mdp, horizon, observations
        self.partial = partial  # observations hide state, so the optimum is an upper bound and there is no Q*
        self.continuing = not mdp.terminated.any()
        self.seen_as = torch.arange(mdp.n_states) if mdp.seen_as is None else mdp.seen_as
        self.undiscounted: exact.Solution | None = None  # the optimum at gamma 1, if a job has had to find it

    @cached_property
    def scorer(self) -> exact.Scorer:
        return exact.Scorer(self.mdp, self.horizon)

    @cached_property
    def best_return(self) -> float:
        return exact.best_return(self.mdp, self.horizon, self.undiscounted)

    @cached_property
    def average(self) -> exact.AverageSolution:
        return exact.average_reward(self.mdp)

    @cached_property
    def counted(self) -> Tensor:
        """bool [states]: those over which every method's errors are taken."""
        return exact.reachable(self.mdp) & (self.seen_as == torch.arange(self.mdp.n_states))


class Truth:
    """For one model and discount. `estimates` is the agent's, and `policy` the actions that it evaluates."""

    def __init__(self, bounds: Bounds, gamma: float, estimates: str, policy: Tensor | None = None) -> None:
        self.bounds, self.mdp, self.gamma, self.estimates, self.policy = bounds, bounds.mdp, gamma, estimates, policy
        self.optimum: exact.Solution | exact.AverageSolution | None = None
        self.refusal: UserError | None = None  # why there is no optimum

    def solve(self) -> None:
        try:
            self.accept(
                self.bounds.average if self.estimates == "gain" else exact.policy_iteration(self.mdp, self.gamma)
            )
        except (exact.Unbounded, exact.Uncertain) as refusal:
            self.refusal = refusal

    def accept(self, optimum: exact.Solution | exact.AverageSolution) -> None:
        self.optimum = optimum
        if type(optimum) is exact.Solution and self.gamma == 1:
            self.bounds.undiscounted = optimum

    @cached_property
    def v(self) -> Tensor | None:
        """[states]: what the estimates of V should come to."""
        if self.estimates != "policy":
            return None if self.optimum is None else self.optimum.v
        policy = exact.random_policy(self.mdp) if self.policy is None else self.policy[self.bounds.seen_as]
        return exact.evaluate(self.mdp, policy, self.gamma)

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor] | None:
        """The flat positions in a table at which errors are taken, and the true values there."""
        if self.bounds.partial or self.v is None or self.estimates in ("gain", "nothing"):
            return None
        if self.estimates == "policy":
            values, counted = self.v, self.bounds.counted
        else:
            assert self.optimum is not None
            values, counted = self.optimum.q, self.bounds.counted[:, None] & self.mdp.legal
        entries = (counted & values.isfinite()).flatten().nonzero()[:, 0]
        return entries, values.flatten()[entries].float()

    @cached_property
    def should_finish(self) -> bool:
        """Whether a best policy ends its episodes. Where staying alive pays, not to finish is no failure."""
        if self.bounds.continuing or self.optimum is None:
            return False
        if self.bounds.partial:  # the optimal policy then needs the true state, and the scorer reads observations
            return bool((self.mdp.reward[~self.mdp.terminated] <= 0).all())
        return not self.bounds.scorer(self.optimum.policy[None], self.gamma).endless[0]

    def gaps(self, metric: str) -> Tensor:
        """[states, actions]: how much each action falls short of the best. 0 for one that ties, up to rounding."""
        if self.optimum is None:
            raise UserError(f"The metric {metric} needs the optimum. {self.refusal}")
        q, legal = self.optimum.q, self.mdp.legal
        best = torch.where(legal, q, -torch.inf).amax(1, keepdim=True)
        ties = (q >= best - 1e-9 * best.abs() - 2 * self.optimum.error[:, None]) | ~legal
        return torch.where(ties, 0, best - q)
