from functools import partial

import numpy as np
import torch
from torch import Tensor

from rltorch.agents.parts import RANDOM, Array, Count, MonteCarlo, Random, UserError, Values, follow
from rltorch.agents.parts.improvement import improved
from rltorch.exact.scores import Scorer

QUIET_ROUNDS = 3  # without a change, before a policy counts as stable: one alone can be luck
HISTORY_ROUNDS, HISTORY_CELLS = 100, 100_000


class MonteCarloPolicyIteration(MonteCarlo):
    """Estimate V for a round, turn greedy on it by one step of lookahead, and repeat."""

    max_length: Count = 25  # steps after which an episode is cut
    round_steps: Count | None = None  # 0.5% of the budget

    explores = False

    def setup(self, states: int, actions: int) -> None:
        self.model = self.task.require_model("algo=mc_gpi")
        if self.task.steps is None:
            raise UserError("episodes has no effect with algo=mc_gpi, whose rounds are counted in steps. Use steps=.")
        self.V = Values(states, counted=True)
        self.actions = Array(states, dtype=torch.int32, fill=RANDOM)
        self.max_length = self.task.within_limit(self.max_length)
        self.learn_returns(self.V, self.max_length)

        shortest = max(min(self.task.steps // 10, 1000), self.max_length * self.task.num_envs)
        self.task.round_steps = self.round_steps = self.round_steps or max(self.task.steps // 200, shortest)
        self.rounds, self.quiet = Array(dtype=torch.int32), Array(dtype=torch.int32)
        self.seen = Array(states, dtype=torch.bool)
        self.scorer = Scorer(self.model, horizon=1)
        self.unreachable = ~np.isin(np.arange(states), self.scorer.rows)
        self.gammas = np.array(self.task.gammas, dtype=np.float32)
        # For each early round of the first run: V, the improved policy, and the samples behind V.
        self.snapshots = Array(3, max(1, min(HISTORY_ROUNDS, HISTORY_CELLS // states)), states, per="job")

    def state_values(self, state: Tensor) -> Tensor:
        return self.V[state]

    worth = state_values

    def act(self, state: Tensor, random: Random) -> Tensor:
        return follow(self.actions[state], self.legal(state), random)

    def graded_action(self, state: Tensor) -> Tensor:
        return self.actions[state]

    def end_round(self, runs: Tensor) -> Tensor:
        gamma = self.gammas[runs.numpy() * len(self.gammas) // len(self.V.whole)]
        v, old, counts = (table[runs].cpu().numpy() for table in (self.V.whole, self.actions.whole, self.V.counts))
        new, sampled = improved(self.model, v, old, gamma), counts > 0

        # An unchanged policy proves nothing while some state lacks a sample. Nor does it while,
        # undiscounted, it circles: the values there are still falling.
        restart = (new != old).any(1)
        if (doubtful := ~restart & (gamma == 1)).any():
            restart[doubtful] = self.scorer(torch.from_numpy(new[doubtful]), 1).endless
        covered = (sampled | self.unreachable).all(1) | (self.starts == "env")
        quiet = np.where(restart, 0, self.quiet.whole[runs].cpu().numpy() + covered)

        tensor = partial(torch.as_tensor, device=self.V.whole.device)
        if runs[0] == 0 and (done := int(self.rounds.whole[0])) < self.snapshots.shape[1]:
            self.snapshots.whole[0, :, done] = tensor(np.stack([v[0], new[0], counts[0]]))
        self.seen.whole[runs] |= tensor(sampled)
        self.actions.whole[runs] = tensor(new)
        self.rounds.whole[runs] += 1
        self.quiet.whole[runs] = tensor(quiet)
        self.V.counts[runs[restart]] = 0  # returns of the old policy say nothing of the new one
        return torch.from_numpy(quiet >= QUIET_ROUNDS)

    def visited(self, runs: slice) -> Tensor:
        return self.V.visited(runs) | self.seen.whole[runs]

    def final_metrics(self) -> dict[str, Tensor]:
        return {"rounds": self.rounds.whole, "policy_stable": self.quiet.whole >= QUIET_ROUNDS}

    def history(self) -> dict[str, Tensor]:
        v, actions, visits = self.snapshots.whole[0, :, : int(self.rounds.whole[0])].cpu()
        return {"v": v.clone(), "actions": actions.int(), "visits": visits.int()}

    def remarks(self, metrics: dict[str, Tensor]) -> list[str]:
        stable, runs = int(metrics["policy_stable"].sum()), metrics["policy_stable"].numel()
        return [
            f"The policy stopped changing in {stable:,} of {runs:,} runs, and the budget ended in {runs - stable:,}, "
            f"after {metrics['rounds'].mean():.1f} rounds on average."
        ]
