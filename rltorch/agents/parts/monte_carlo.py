"""Monte Carlo learning: play an episode, then walk back along it, learning from each return."""

from typing import Literal

import torch
from torch import Tensor

from rltorch.agents.parts.agent import Agent, Transition
from rltorch.agents.parts.arrays import Array
from rltorch.agents.parts.episode import Episode
from rltorch.agents.parts.flow import rarely, when
from rltorch.agents.parts.values import Values
from rltorch.fuse.rng import Random


class MonteCarlo(Agent):
    """A subclass calls `learn_returns` in its setup, and says what a state is `worth`."""

    visit: Literal["first", "every", "last"] = "first"  # which of an episode's visits to a cell count
    starts: Literal["auto", "all", "env"] = "auto"  # every state, or the environment's own; all, if there is a model

    default_lr = "harmonic"

    def learn_returns(self, table: Values, longest: int | list[int]) -> None:
        """Average returns into this table, with episodes cut after `longest` steps."""
        if self.starts == "auto":
            self.starts = "all" if self.task.model and not self.task.partial else "env"
        self.task.starts_anywhere = self.starts == "all"
        self.task.time_limit = longest
        if self.visit == "last":
            self.task.notes.append(
                "Last-visit averages are biased: they estimate neither the policy's value nor the optimum."
            )
        self.table = table
        self.episode = Episode(max(longest) if isinstance(longest, list) else longest, table.shape, self.visit)
        self.ended = Array(dtype=torch.bool, per="copy")
        self.G = Array(per="copy")  # the return from the step that was last walked back to

    def worth(self, state: Tensor) -> Tensor:
        """The present estimate of what follows a state."""
        raise NotImplementedError

    def learn(self, t: Transition, random: Random) -> None:
        """Play: only note the step. An episode that is cut short is completed with the estimate at its last state."""
        self.episode.append((t.state, t.action)[: len(self.table.shape)], t.reward)
        self.ended.value = t.over | t.last
        self.G.value = rarely(self.ended.value & ~t.terminated, lambda: self.worth(t.next_state), otherwise=0.0)

    def backlog(self) -> Tensor:
        return torch.where(self.ended.value, self.episode.length.value, 0)

    def catch_up(self, random: Random) -> None:
        """Walk back one step."""
        step = self.episode.pop()
        self.G.value = step.reward + self.gamma * self.G.value
        when(step.counts, lambda: self.learn_return(step.cell, self.G.value))

    def learn_return(self, cell: tuple[Tensor, ...], G: Tensor) -> None:
        self.table.update(cell, G)

    def abandon_episode(self) -> None:
        self.episode.drop(where=self.backlog() == 0)
