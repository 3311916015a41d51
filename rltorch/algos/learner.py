"""What every learner shares: its copies, its budget, its exploration and its record of episodes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map

from rltorch.algos.copies import Copies, Tally
from rltorch.algos.explore import BEHAVIOURS, Behaviour
from rltorch.algos.table import Table
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv, Move, Position
from rltorch.envs.gym.live import LiveEnv
from rltorch.fuse import accumulate, numerics, pages, rng


class Estimate(NamedTuple):
    """What some runs have learned."""

    q: Tensor  # [runs, states, actions]
    v: Tensor  # [runs, states]
    actions: Tensor  # int32 [runs, states]: the policy that is graded


def greedy(q: Tensor, legal: Tensor) -> Estimate:
    """The lowest-numbered best legal action in each state, and its value. 0 where there is none."""
    v, actions = torch.where(legal, q, -torch.inf).max(-1)
    return Estimate(q, torch.where(legal.any(-1), v, 0.0), actions.int())


class Learner(ABC):
    """A subclass supplies `step`: one tick of every copy, as plain batched PyTorch."""

    ticks_per_step = 1
    copies: Copies

    def __init__(self, config: Config, env: BatchEnv, device: torch.device, columns: int) -> None:
        self.config, self.env, self.device = config, env, device
        settings, num_envs = config.settings(), config.num_envs
        self.runs = len(settings) * config.seeds
        lane = torch.arange(self.runs * num_envs, device=device)
        run, copy = lane // num_envs, lane % num_envs
        hyper = {
            key: torch.tensor([s[key] for s in settings], dtype=torch.float32, device=device)[run // config.seeds]
            for key in settings[0]
        }
        stream = rng.Stream.of(rng.identity(config.seed, config.first_run + run % config.seeds, copy))

        self.table = Table(hyper["q_init"][::num_envs], env.n_states, columns, config.lr, shared=num_envs > 1)
        self.state_visits = self.zeros(self.runs, env.n_states) if config.explore.decay == "visits" else None
        # The column past the last episode takes the writes of copies that have finished.
        self.returns = self.zeros(self.runs, config.episodes + 1, dtype=torch.float32) if config.episodes else None
        self.lengths = self.zeros(self.runs, config.episodes + 1) if config.episodes else None

        zero = self.zeros(len(lane))
        total = zero.float() if env.whole_rewards or device.type == "mps" else zero.double()  # MPS has no float64
        tally = Tally(zero, zero, zero, total, total, zero.float())
        quota = self.share(config.episodes or config.steps or 0, copy)
        self.copies = tree_map(
            torch.clone, Copies(run.int(), copy.int(), quota, stream, hyper, Position(zero, zero), zero, tally)
        )

    def begin(self) -> None:
        """Start a new episode in every copy."""
        c = self.copies
        c.tally.age.zero_()
        c.tally.score.zero_()
        tree_map(Tensor.copy_, c.place, self.env.first(c.stream.at(~c.tally.steps)))
        c.action.copy_(self.first_action(c))

    @abstractmethod
    def first_action(self, c: Copies) -> Tensor: ...

    @abstractmethod
    def step(self, c: Copies) -> Copies: ...

    @abstractmethod
    def estimate(self, runs: Tensor | slice, legal: Tensor) -> Estimate:
        """On the CPU. `legal` is [states, actions] or [runs, states, actions]."""

    def zeros(self, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        return pages.zeros(*shape, dtype=dtype, device=self.device)

    def share(self, budget: int, copy: Tensor) -> Tensor:
        """Each copy's part of a budget. The parts add up to it exactly."""
        return ((budget - 1 - copy) // self.config.num_envs + 1).int()

    def progress(self, tally: Tally) -> Tensor:
        return tally.episodes if self.config.episodes else tally.steps

    def playing(self, c: Copies) -> Tensor:
        """Which copies take a step in the environment on the next tick."""
        return self.progress(c.tally) < c.quota

    def busy(self) -> Tensor:
        """[runs]: which have work left."""
        return self.playing(self.copies).view(self.runs, -1).any(1)

    def next_pause(self, tick: int) -> int | None:
        """The tick after this one at which the trainer must call `pause`, if any."""
        return None

    def pause(self, tick: int) -> None:  # noqa: B027 - most learners never pause
        """Do the work that comes between ticks."""

    def rate(self, c: Copies) -> Tensor:
        return c.hyper.get("lr.alpha", c.hyper.get("lr.power", c.hyper["gamma"]))

    def exploration(self, c: Copies, tally: Tally, state: Tensor) -> Tensor:
        """Epsilon or the temperature, for a choice in `state` with `tally` behind it."""
        explore = self.config.explore
        level = c.hyper["explore.epsilon" if explore.epsilon else "explore.temperature"]
        if explore.decay == "linear" and explore.until:
            left = (1 - self.progress(tally) * (self.config.num_envs / explore.until)).clamp(min=0)
            return left * level + (1 - left) * c.hyper["explore.final"]
        if explore.decay == "inverse_time":
            return level / (self.progress(tally) + 1)
        if self.state_visits is not None:
            return level * numerics.power((self.state_visits[c.run, state] + 1).float(), -c.hyper["explore.power"])
        return level

    def behaviour(self, c: Copies, tally: Tally, state: Tensor, q: Tensor, legal: Tensor | None) -> Behaviour:
        return BEHAVIOURS[self.config.explore.name](q, legal, self.exploration(c, tally, state))

    def record(self, c: Copies, move: Move, active: Tensor | None) -> Tally:
        """Count a step that the active copies have just taken."""
        if self.state_visits is not None:
            accumulate(
                self.state_visits, (c.run, c.place.state), torch.ones_like(c.run) if active is None else active.int()
            )
        if self.returns is not None and self.lengths is not None:
            episode = (c.tally.episodes * self.config.num_envs + c.copy).clamp(max=self.config.episodes)
            self.returns[c.run, episode] = (c.tally.score + move.reward).float()
            self.lengths[c.run, episode] = c.tally.age + 1
        return c.tally.after(move.reward, over=move.terminated | move.truncated)

    def visited(self, runs: slice) -> Tensor:
        return self.table.visited(runs).cpu()

    def metrics(self) -> dict[str, Tensor]:
        """Final figures of this learner's own, each [runs]."""
        return {}

    def restore(self, saved: dict[str, Tensor], tick: int) -> None:
        for name, tensor in self.tensors().items():
            grows = name in ("returns", "lengths")  # with a larger budget
            (tensor[:, : saved[name].shape[1]] if grows else tensor).copy_(saved[name])

    def history(self) -> dict[str, Tensor]:
        """Snapshots of the first run, for learners that work in rounds."""
        return {}

    def tensors(self) -> dict[str, Tensor]:
        """All that training changes, by name. A checkpoint is a copy of these."""
        changing = {name: getattr(self.copies, name) for name in ("place", "action", "tally", "trail")}
        named = {"copies" + keystr(path): leaf for path, leaf in tree_flatten_with_path(changing)[0]}
        named |= {"values": self.table.values, "ledger": self.table.ledger, "state_visits": self.state_visits}
        named |= {"returns": self.returns, "lengths": self.lengths}
        if isinstance(self.env, LiveEnv) and self.env.masks is not None:
            named |= {"known_legal": self.env.known_legal, "reported": self.env.reported}
        return {name: tensor for name, tensor in named.items() if tensor is not None}
