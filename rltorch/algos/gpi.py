"""Policy iteration with Monte Carlo evaluation: estimate V for a round, then turn greedy on it."""

import math

import torch
from torch import Tensor

from rltorch.algos.learner import Estimate
from rltorch.algos.monte_carlo import RANDOM, Evaluation, trail_of
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv
from rltorch.exact.mdp import MDP
from rltorch.exact.scores import Scorer

QUIET_ROUNDS = 3  # without a change, before a policy counts as stable: one alone can be luck
TIE = 1e-5  # relative: a gain smaller than this is rounding
HISTORY_CELLS = 100_000


class PolicyIteration(Evaluation):
    def __init__(self, config: Config, env: BatchEnv, device: torch.device, mdp: MDP) -> None:
        runs = len(config.settings()) * config.seeds
        self.actions = torch.full((runs, env.n_states), RANDOM, dtype=torch.int32, device=device)
        super().__init__(config, env, device, mdp, self.actions)
        self.legal, self.scorer = mdp.legal, Scorer(mdp, horizon=1)
        self.undiscounted = torch.tensor([s["gamma"] == 1 for s in config.settings()]).repeat_interleave(config.seeds)
        self.required = torch.zeros(env.n_states, dtype=torch.bool)
        self.required[self.scorer.rows] = config.algo.starts == "all"
        self.round_steps = math.ceil((config.algo.round_steps or 1) / config.num_envs)  # of each copy
        self.rounds, self.quiet = torch.zeros(2, runs, dtype=torch.int32)
        self.seen = torch.zeros(runs, env.n_states, dtype=torch.bool)
        # For each early round of the first run: V, the improved policy, and the samples behind V.
        self.snapshots = torch.zeros(3, min(100, HISTORY_CELLS // env.n_states), env.n_states)
        trail_of(self.copies).stop.fill_(self.round_steps)

    def next_pause(self, tick: int) -> int:
        period = self.ticks_per_step * self.round_steps
        return (tick // period + 1) * period

    def pause(self, tick: int) -> None:
        going = (self.quiet < QUIET_ROUNDS).nonzero()[:, 0]
        for runs in going.split(max(1, 2**18 // self.legal.numel())):  # as many as fit the cache
            self.improve(runs)
        c = self.copies
        go_on = (self.quiet < QUIET_ROUNDS).repeat_interleave(self.config.num_envs).to(self.device)
        trail_of(c).stop.add_(go_on * self.round_steps)
        c.action.copy_(self.first_action(c))

    def improve(self, runs: Tensor) -> None:
        q, v, best = super().estimate(runs, self.legal)
        old = self.actions[runs].cpu()
        held, top = (q.gather(-1, a.clamp(min=0).long()[..., None])[..., 0] for a in (old, best))
        new = torch.where((old != RANDOM) & (held >= top - TIE * top.abs()), old, best)
        counts = self.table.counts
        assert counts is not None
        sampled = counts[runs, :, 0].cpu() > 0

        # An unchanged policy proves nothing while some state lacks a sample. Nor does it while,
        # undiscounted, it circles: the values there are still falling.
        restart = (new != old).any(1)
        if (doubtful := ~restart & self.undiscounted[runs]).any():
            restart[doubtful] = torch.from_numpy(self.scorer(new[doubtful], 1).endless)
        covered = (sampled | ~self.required).all(1)

        if runs[0] == 0 and self.rounds[0] < self.snapshots.shape[1]:
            self.snapshots[:, int(self.rounds[0])] = torch.stack([v[0], new[0], counts[0, :, 0].cpu()])
        self.seen[runs] |= sampled
        self.actions[runs] = new.to(self.device)
        self.rounds[runs] += 1
        self.quiet[runs] = torch.where(restart, 0, self.quiet[runs] + covered)
        counts[runs[restart]] = 0  # returns of the old policy say nothing of the new one

    def estimate(self, runs: Tensor | slice, legal: Tensor) -> Estimate:
        estimate, actions = super().estimate(runs, legal), self.actions[runs].cpu()
        return estimate._replace(actions=torch.where(actions == RANDOM, estimate.actions, actions))

    def visited(self, runs: slice) -> Tensor:
        return super().visited(runs) | self.seen[runs]

    def metrics(self) -> dict[str, Tensor]:
        return {"rounds": self.rounds, "policy_stable": self.quiet >= QUIET_ROUNDS}

    def history(self) -> dict[str, Tensor]:
        v, actions, visits = self.snapshots[:, : int(self.rounds[0])]
        return {"v": v.clone(), "actions": actions.int(), "visits": visits.int()}

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {
            name: getattr(self, name) for name in ("actions", "rounds", "quiet", "seen", "snapshots")
        }
