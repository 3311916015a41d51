"""What an algorithm is: some tables, and a way to learn from one transition."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.blame import users_line
from rltorch.agents.parts.explore import Behaviour
from rltorch.agents.parts.values import Values
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.fuse.rng import Random


class Transition(NamedTuple):
    """One step of experience. Each field is [batch]."""

    state: Tensor
    action: Tensor
    reward: Tensor
    next_state: Tensor
    terminated: Tensor  # nothing follows
    truncated: Tensor  # a time limit cut the episode short
    discount: Tensor  # gamma, or 0 on termination
    next_action: Any = None  # for an agent that `chooses_first`
    last: Any = None  # the budget, or a round, ends with this step

    @property
    def over(self) -> Tensor:
        return self.terminated | self.truncated


@dataclass
class Task:
    """What `setup` may know of the job, and what it may ask for."""

    states: int
    actions: int
    model: MDP | None
    masked: bool  # whether some actions are illegal in some states
    gammas: list[float]  # of each setting
    steps: int | None  # the budget, unless it is in episodes
    num_envs: int
    limit_was_set: bool  # whether the user chose the time limit, and not the environment
    require_model: Callable[[str], MDP]  # the model, or an error that says why there is none for this use
    load_policy: Callable[[Any], Tensor | None]  # by name: [settings, states] of actions, or None for random play

    partial: bool = False  # whether the model has states that the observations do not tell apart

    # `setup` may change these.
    time_limit: int | list[int] | None = None  # one, or one for each setting
    starts_anywhere: bool = False  # episodes start in every state, and not where the environment does
    round_steps: int | None = None  # `end_round` is called after every so many steps
    evaluated: Tensor | None = None  # the policy whose value is estimated, as `load_policy` gives it
    warnings: list[str] = field(default_factory=list)  # to print before training
    notes: list[str] = field(default_factory=list)  # to print with the result

    def within_limit(self, steps: int) -> int:
        return min(steps, self.time_limit) if isinstance(self.time_limit, int) else steps


class Agent:
    """Subclass this with `setup` and `learn`. Each annotated class attribute is a key, `algo.NAME`.

    Methods work on a batch of independent runs, and each run sees only its own tables.
    """

    # What the values are meant to come to. Grades and labels follow from it.
    estimates: Literal["optimum", "behaviour", "policy", "gain", "nothing"] = "optimum"
    chooses_first: bool = False  # whether `t.next_action` is drawn before `learn`, and then taken
    explores: bool = True  # whether the `explore` keys have any effect
    shares_tables: bool = True  # whether several copies of the environment may feed one run
    default_lr: str = "constant"
    default_alpha: float = 0.1
    calls_users_code: ClassVar[bool] = False  # for a built-in agent, whose runs must then be told apart by a trial
    learns: ClassVar[bool] = True
    RESERVED: ClassVar = (
        "estimates",
        "chooses_first",
        "explores",
        "shares_tables",
        "default_lr",
        "default_alpha",
        "gamma",
    )

    task: Task
    gamma: Tensor

    def setup(self, states: int, actions: int) -> None:
        """Declare the tables."""
        raise UserError(f"{type(self).__name__} needs a method setup(self, states, actions) that declares its tables.")

    def learn(self, t: Transition, random: Random) -> None:
        raise UserError(f"{type(self).__name__} needs a method learn(self, t, random).")

    def action_values(self, state: Tensor) -> Tensor:
        """[batch, actions]: what is acted on and graded."""
        if not isinstance(table := getattr(self, "Q", None), Values):
            raise UserError(
                f"{type(self).__name__} needs self.Q = rltorch.Values(states, actions) in setup, "
                "or a method action_values(self, state)."
            )
        return table[state]

    def state_values(self, state: Tensor) -> Tensor | None:
        """[batch]: the estimate of V that is graded. None stands for the best action value."""
        return None

    def act(self, state: Tensor, random: Random) -> Tensor:
        """[batch]: the action to take."""
        return self.behaviour(state).sample(random)

    def graded_action(self, state: Tensor) -> Tensor | None:
        """[batch]: the policy that is graded. None, or -1 in a state, stands for the greedy action."""
        return None

    def backlog(self) -> Tensor | None:
        """[batch]: how many calls of `catch_up` must come before the next step."""
        return None

    def catch_up(self, random: Random) -> None:
        """Make one update that had to wait, as Monte Carlo's wait for the end of the episode."""

    def abandon_episode(self) -> None:
        """Forget the present episode: a live environment cannot go on with it after a resume."""

    def end_round(self, runs: Tensor) -> Tensor:
        """Work on the `whole` tables of these runs between rounds. Returns which of them have finished.

        Other threads may be doing the same for other runs.
        """
        return torch.zeros_like(runs, dtype=torch.bool)

    def visited(self, runs: slice) -> Tensor | None:
        """[runs, states]: where something was learned. None stands for the states whose `Values` were updated."""
        return None

    def final_metrics(self) -> dict[str, Tensor]:
        """Figures of this agent's own, each [runs]."""
        return {}

    def history(self) -> dict[str, Tensor]:
        """Snapshots for `Result.history`."""
        return {}

    def remarks(self, metrics: dict[str, Tensor]) -> list[str]:
        """What a reader of these final metrics should not miss."""
        return []

    # What follows is for an agent to call.

    def behaviour(self, state: Tensor, values: Tensor | None = None) -> Behaviour:
        """The job's `explore` policy in a state, on the agent's action values or on others."""
        return batch.current().behaviour(state, self.action_values(state) if values is None else values)

    def legal(self, state: Tensor) -> Tensor:
        """bool [batch, actions]"""
        legal = batch.current().legal(state)
        return (state == state)[:, None].expand(-1, self.task.actions) if legal is None else legal

    @property
    def clock(self) -> batch.Clock:
        return batch.current().clock

    def has_action_values(self) -> bool:
        """Whether it does, or only learns V."""
        only_v = type(self).action_values is Agent.action_values and type(self).state_values is not Agent.state_values
        return hasattr(self, "Q") or not only_v

    def with_numbers(self, numbers: dict[str, Tensor]) -> Self:
        """The agent as a batch sees it: with that batch's hyperparameters, and closed to assignment."""
        seen = copy.copy(self)
        vars(seen).update(numbers, _closed=True)
        return seen

    def __setattr__(self, name: str, value: Any) -> None:
        if "_closed" in vars(self):
            raise UserError(
                f"{users_line()}: self.{name} is assigned outside setup, and all runs would share it. "
                "Keep what changes in an rltorch.Array, and assign to its cells."
            )
        super().__setattr__(name, value)
