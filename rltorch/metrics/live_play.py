"""Greedy episodes in a copy of the very instance that a run learns in."""

import math

import numpy as np
import torch

from rltorch.config.schema import Config
from rltorch.envs.gym import live
from rltorch.envs.gym.copying import duplicate
from rltorch.envs.gym.instance import Instance, seeded_globals
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.fuse import rng
from rltorch.metrics.views import Estimate, Play

EPISODES = 10  # unless eval_episodes says otherwise


class LivePlayer:
    """Its seeds are ones that training never uses."""

    def __init__(self, config: Config, problem: Problem, env: live.LiveEnv) -> None:
        self.config, self.problem, self.env = config, problem, env
        self.episodes = config.eval_episodes or EPISODES
        self.cost = math.ceil(self.episodes * min(config.horizon or 1, 100) / 4)

    def play(self, runs: slice, estimate: Estimate, gamma: float, moves: bool, choosing: bool) -> Play:
        numbers = self.config.first_run + torch.arange(runs.start, runs.stop) % self.config.seeds
        stream = rng.Stream.of(rng.identity(self.config.seed, numbers, torch.tensor(-1)))
        seeds = live.seeds(stream.at(torch.full_like(stream.start, choosing)))
        rows = [
            self._episodes(run, Estimate(*parts), gamma, moves, seed)
            for run, seed, *parts in zip(range(runs.start, runs.stop), seeds, *estimate, strict=True)
        ]
        play = Play(*torch.tensor(rows, dtype=torch.float64).T)
        return play if moves else Play(believed=play.believed)

    def _twin(self, run: int) -> Instance:
        assert self.problem.make is not None
        original = self.env.envs[run * self.config.num_envs].env
        try:
            return Instance(duplicate(original), self.problem, self.config.horizon)
        except UserError:  # such as one that wraps a simulator
            return Instance(self.problem.make(), self.problem, self.config.horizon)

    def _episodes(self, run: int, estimate: Estimate, gamma: float, moves: bool, seed: int) -> list[float]:
        """The fields of `Play`, for one run."""
        q, v, best = (part.numpy() for part in estimate)
        total = value = believed = 0.0
        steps = finished = 0
        with seeded_globals(seed):
            env = self._twin(run)
            for episode in range(self.episodes):
                state, mask = env.reset(None if episode else seed)
                believed += float(v[state] if mask is None or not moves else q[state, mask].max())
                discount, over = 1.0, not moves
                while not over:
                    action = best[state]
                    if mask is not None and not mask[action]:
                        action = np.where(mask, q[state], -math.inf).argmax()
                    state, mask, reward, terminated, truncated = env.step(int(action))
                    total += reward
                    value += discount * reward
                    discount *= gamma
                    steps += 1
                    finished += terminated
                    over = terminated or truncated
        stuck = not finished and total <= 0  # to last until the limit is no failure where it pays
        return [value / self.episodes, total / self.episodes, stuck, total / max(steps, 1), believed / self.episodes]
