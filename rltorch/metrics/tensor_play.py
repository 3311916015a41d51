"""Greedy episodes in tensor dynamics, all at once and compiled."""

import math
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import Agent, pick
from rltorch.config.schema import Config
from rltorch.envs.base import Position
from rltorch.envs.control.dynamics import Dynamics, TensorProblem
from rltorch.fuse import rng
from rltorch.fuse.trees import tree_map
from rltorch.metrics.views import Estimate, Play, row_sums

EPISODES = 100  # unless eval_episodes says otherwise
MOST_EPISODES, MOST_CELLS = 2**16, 2**20  # that are played at once, and of the tables that they read


class Episodes(NamedTuple):
    """Each tensor is [episodes]."""

    slot: Tensor  # int32: its run's place in the player's tables
    stream: rng.Stream
    position: Position
    gamma: Tensor
    left: Tensor  # int32: steps until the horizon, or 0 once it is over
    steps: Tensor  # int32
    terminated: Tensor
    discount: Tensor  # float64, as are the two sums
    value: Tensor
    total: Tensor


class TensorPlayer:
    """Each episode has a stream of its own, under a negative copy number, which training never uses."""

    def __init__(self, config: Config, problem: TensorProblem, device: torch.device, threads: int) -> None:
        assert config.horizon is not None
        self.config, self.device, self.threads, self.horizon = config, device, threads, config.horizon
        self.dynamics, self.episodes = Dynamics(problem, device), config.eval_episodes or EPISODES
        self.cost = self.episodes * self.horizon  # at most: a step of play takes nearly as long as one of training

        states, actions = problem.observations.size, problem.actions.size
        self.width = min(self.episodes, MOST_EPISODES)  # of a run's episodes, those that are played at once
        self.slots = max(1, min(config.seeds, MOST_EPISODES // self.width, MOST_CELLS // (states * actions)))
        self.actions = torch.zeros(self.slots, states, dtype=torch.int32, device=device)
        self.q = torch.zeros(self.slots, states, actions if problem.masked else 0, device=device)
        self.names_actions = config.algo.code.graded_action is not Agent.graded_action

    def play(self, runs: slice, estimate: Estimate, gamma: float, moves: bool, choosing: bool) -> Play:
        numbers = self.config.first_run + torch.arange(runs.start, runs.stop) % self.config.seeds
        groups = zip(*(part.split(self.slots) for part in (numbers, *estimate)), strict=True)
        sums = [self._sums(group, Estimate(*parts), gamma, moves, choosing) for group, *parts in groups]
        believed, value, total, steps, finished = torch.cat(sums, 1)
        if not moves:
            return Play(believed=believed / self.episodes)
        # To last until the limit is no failure where it pays, or where there is no other end.
        stuck = ((finished == 0) & (total <= 0)).double() if self.dynamics.may_terminate else None
        return Play(value / self.episodes, total / self.episodes, stuck, total / steps, believed / self.episodes)

    def _sums(self, numbers: Tensor, estimate: Estimate, gamma: float, moves: bool, choosing: bool) -> Tensor:
        """[5, runs], over the episodes of as many runs as fit the tables."""
        runs = len(numbers)
        self.actions[:runs] = estimate.actions.clamp(min=0)
        self.q[:runs] = estimate.q[..., : self.q.shape[2]]
        sums = torch.zeros(5, runs, dtype=torch.float64)
        for first in range(0, self.episodes, self.width):
            e = self._begin(numbers, first, gamma, choosing)
            counts = (e.left > 0).view(self.slots, -1)[:runs]
            believed = self._believed(e, estimate.v, moves)
            if moves:
                loop, lanes = self._compiled
                tree_map(Tensor.copy_, lanes, e)
                loop.advance(self.horizon)
                e = lanes
            self.dynamics.check(e.position)
            for total, x in zip(sums, (believed, e.value, e.total, e.steps, e.terminated), strict=True):
                total += row_sums(torch.where(counts, x.view(self.slots, -1)[:runs], 0))
        return sums

    def _begin(self, numbers: Tensor, first: int, gamma: float, choosing: bool) -> Episodes:
        """Episodes of the runs with these numbers. Those that only fill the batch are over from the start."""
        lane = torch.arange(self.slots * self.width, device=self.device)
        slot, episode = lane // self.width, first + lane % self.width
        wanted = (slot < len(numbers)) & (episode < self.episodes)
        slot = slot.clamp(max=len(numbers) - 1)
        identity = rng.identity(self.config.seed, numbers.to(self.device)[slot], -1 - 2 * episode - int(choosing))
        stream, zero = rng.Stream.of(identity), torch.zeros_like(lane, dtype=torch.int32)
        return Episodes(
            slot=slot.int(),
            stream=stream,
            position=self.dynamics.start(stream.at(~zero)),
            gamma=torch.full_like(zero, gamma, dtype=torch.float64),
            left=wanted.int() * self.horizon,
            steps=zero,
            terminated=zero.bool(),
            discount=zero.double() + 1,
            value=zero.double(),
            total=zero.double(),
        )

    def _believed(self, e: Episodes, v: Tensor, moves: bool) -> Tensor:
        if moves and (legal := self.dynamics.legal(e.position)) is not None:
            return torch.where(legal, self.q[e.slot, e.position.state], -math.inf).amax(1)
        return v.to(self.device)[e.slot, e.position.state]

    @cached_property
    def _compiled(self) -> tuple[fuse.Loop, Episodes]:
        lanes = tree_map(torch.clone, self._begin(torch.arange(self.slots), 0, 1, False))
        if self.config.backend != "eager":
            with suppress(fuse.Unsupported):  # of which training has warned
                return fuse.fused_loop(self._step, lanes, threads=self.threads, busy=_playing), lanes
        return fuse.EagerLoop(self._step, lanes, _playing), lanes

    def _step(self, e: Episodes) -> Episodes:
        move = self.dynamics.step(e.position, self._action(e), e.stream.at(e.steps))
        reward = move.reward.double()
        after = e._replace(
            position=move.arrived,
            left=torch.where(move.terminated, 0, e.left - 1),
            steps=e.steps + 1,
            terminated=move.terminated,
            discount=e.discount * e.gamma,
            value=e.value + e.discount * reward,
            total=e.total + reward,
        )
        return tree_map(partial(fuse.select, _playing(e)), after, e)

    def _action(self, e: Episodes) -> Tensor:
        cell, legal = (e.slot, e.position.state), self.dynamics.legal(e.position)
        if legal is None:
            return self.actions[cell]
        values = self.q[cell].nan_to_num()
        best = torch.where(legal, values, -math.inf).argmax(1).int()
        if not self.names_actions:
            return best
        named = self.actions[cell]
        return torch.where(pick(legal, named), named, best)


def _playing(e: Episodes) -> Tensor:
    return e.left > 0
