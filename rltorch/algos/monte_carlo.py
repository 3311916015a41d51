"""Monte Carlo learning: play an episode, then walk back along it, learning from each return.

Episodes end at different times, so on each tick a copy does one of two things: it plays a step
and records it, or it unwinds the last step recorded. Every step thus takes two ticks.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from rltorch import exact
from rltorch.algos.copies import Copies, Tally, Trail, select
from rltorch.algos.explore import choose, masked
from rltorch.algos.learner import Estimate, Learner, greedy
from rltorch.algos.targets import pick
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv, Position
from rltorch.exact.mdp import MDP
from rltorch.fuse import rarely
from rltorch.fuse.rng import Bits, Purpose

RANDOM = -1  # in a table of actions: any legal one


class MonteCarlo(Learner):
    """`env` must truncate episodes at `algo.max_length` steps, or sooner."""

    ticks_per_step = 2

    def __init__(self, config: Config, env: BatchEnv, device: torch.device, columns: int) -> None:
        super().__init__(config, env, device, columns)
        c, self.columns = self.copies, columns
        lanes = len(c.run)
        self.path = self.zeros(lanes, config.algo.max_length + 1, 2)  # a step's cell, and the bits of its reward
        self.stamps = None if config.algo.visit == "every" else self.zeros(lanes, env.n_states, columns)
        stop = torch.full_like(c.quota, 2**31 - 1)
        self.copies = c._replace(
            trail=Trail(
                self.zeros(lanes), self.zeros(lanes) > 0, self.zeros(lanes).float(), self.zeros(lanes) + 1, stop
            )
        )

    @abstractmethod
    def act(self, c: Copies, tally: Tally, place: Position, word: Bits) -> Tensor: ...

    @abstractmethod
    def value(self, c: Copies, tally: Tally, place: Position) -> Tensor:
        """The present estimate of what follows `place`."""

    def step(self, c: Copies) -> Copies:
        trail, playing = trail_of(c), self.playing(c)
        lane, bits = c.run * self.config.num_envs + c.copy, (self.columns - 1).bit_length()

        # Unwind: G <- r + gamma G is the return from that step, and its cell moves toward it.
        slot = (lane, trail.length - trail.unwinding.int())  # the step to unwind, or the place for the next
        code, reward = self.path[slot].unbind(-1)
        state, column, counts = code >> (bits + 1), (code >> 1) & (2**bits - 1), (code & 1) == 1
        gain = reward.view(torch.float32) + c.hyper["gamma"] * trail.gain
        if self.config.algo.visit == "last":  # the last visit is the first that unwinding meets
            counts = self.is_new((lane, state, column), torch.where(trail.unwinding, trail.serial, 0))
        error = self.table.learn((c.run, state, column), gain, self.rate(c), trail.unwinding & counts)

        # Play, and record the step.
        draws = c.stream.at(c.tally.steps)
        move = self.env.step(c.place, c.action, c.tally.age + 1, draws)
        tally = select(playing, self.record(c, move, playing), c.tally)
        column = c.action if self.columns > 1 else torch.zeros_like(c.action)
        counts = playing
        if self.config.algo.visit == "first":
            counts = self.is_new((lane, c.place.state, column), torch.where(playing, trail.serial, 0))
        code = (((c.place.state << bits) | column) << 1) | counts
        self.path[slot] = torch.stack([code, move.reward.view(torch.int32)], -1)

        # A trajectory that is cut short is completed with the estimate at its last state.
        over = move.terminated | move.truncated
        ends = playing & (over | ~self.has_budget(c, tally))
        rest = rarely(
            ends & ~move.terminated, lambda: self.value(c, tally, move.arrived), otherwise=torch.zeros_like(gain)
        )

        unwound = trail.unwinding & (trail.length == 1)
        trail = trail._replace(
            length=trail.length + playing.int() - trail.unwinding.int(),
            unwinding=ends | (trail.unwinding & ~unwound),
            gain=torch.where(playing, rest, gain),
            serial=trail.serial + unwound,
        )
        place = select(playing, select(over, self.env.reset(c.place, draws), move.arrived), c.place)
        action = self.act(c, tally, place, c.stream.at(tally.steps).bits(Purpose.ACTION))
        return c._replace(
            place=place, action=action, tally=tally._replace(error=tally.error + error.abs()), trail=trail
        )

    def is_new(self, cell: tuple[Tensor, Tensor, Tensor], serial: Tensor) -> Tensor:
        """Stamp a cell with its trajectory's serial number. True if it did not bear it yet."""
        assert self.stamps is not None
        new = self.stamps[cell] != serial
        self.stamps[cell] = serial
        return new

    def has_budget(self, c: Copies, tally: Tally) -> Tensor:
        return (self.progress(tally) < c.quota) & (tally.steps < trail_of(c).stop)

    def playing(self, c: Copies) -> Tensor:
        return self.has_budget(c, c.tally) & ~trail_of(c).unwinding

    def busy(self) -> Tensor:
        return super().busy() | trail_of(self.copies).unwinding.view(self.runs, -1).any(1)

    def begin(self) -> None:
        trail = trail_of(self.copies)
        trail.length.mul_(trail.unwinding)  # a trajectory that was still being played is dropped
        trail.serial.add_(~trail.unwinding)
        super().begin()

    def first_action(self, c: Copies) -> Tensor:
        return self.act(c, c.tally, c.place, c.stream.at(c.tally.steps).bits(Purpose.ACTION))

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {"path": self.path} | ({} if self.stamps is None else {"stamps": self.stamps})


def trail_of(c: Copies) -> Trail:
    assert isinstance(c.trail, Trail)
    return c.trail


class Control(MonteCarlo):
    """Learns Q while acting on it, with a soft policy or exploring starts."""

    def __init__(self, config: Config, env: BatchEnv, device: torch.device) -> None:
        super().__init__(config, env, device, columns=env.n_actions)

    def act(self, c: Copies, tally: Tally, place: Position, word: Bits) -> Tensor:
        q, legal = self.table.values[c.run, place.state], self.env.legal(place)
        if self.config.algo.starts == "all":  # all actions tie on an episode's first step
            q = torch.where((tally.age == 0)[:, None], 0.0, q)
        return self.behaviour(c, tally, place.state, masked(q, legal), legal).sample(word)

    def value(self, c: Copies, tally: Tally, place: Position) -> Tensor:
        legal = self.env.legal(place)
        q = masked(self.table.values[c.run, place.state], legal)
        return self.behaviour(c, tally, place.state, q, legal).expected_value()

    def estimate(self, runs: Tensor | slice, legal: Tensor) -> Estimate:
        return greedy(self.table.values[runs].cpu(), legal)


class Evaluation(MonteCarlo):
    """Learns V of a policy: int32 [runs, states] of actions, or None for the random policy."""

    def __init__(
        self, config: Config, env: BatchEnv, device: torch.device, mdp: MDP | None, policy: Tensor | None
    ) -> None:
        super().__init__(config, env, device, columns=1)
        self.mdp, self.policy = mdp, None if policy is None else policy.int().to(device).contiguous()

    def act(self, c: Copies, tally: Tally, place: Position, word: Bits) -> Tensor:
        legal, n = self.env.legal(place), self.env.n_actions
        any_legal = word.below(n, n) if legal is None else choose(legal, word)
        if self.policy is None:
            return any_legal
        action = self.policy[c.run, place.state]
        follow = action != RANDOM if legal is None else (action != RANDOM) & pick(legal, action.clamp(min=0))
        return torch.where(follow, action, any_legal)

    def value(self, c: Copies, tally: Tally, place: Position) -> Tensor:
        return self.table.values[c.run, place.state][:, 0]

    def estimate(self, runs: Tensor | slice, legal: Tensor) -> Estimate:
        """Q is one step of lookahead from V. Without a model it is unknown."""
        v = self.table.values[runs, :, 0].cpu()
        if self.mdp is None:
            return Estimate(
                torch.full((*v.shape, self.env.n_actions), torch.nan), v, torch.full(v.shape, RANDOM, dtype=torch.int32)
            )
        gamma = self.copies.hyper["gamma"][:: self.config.num_envs][runs].cpu()
        q = exact.q_from_v(self.mdp, v if self.mdp.seen_as is None else v[:, self.mdp.seen_as], gamma).float()
        return greedy(q, legal)._replace(v=v)
