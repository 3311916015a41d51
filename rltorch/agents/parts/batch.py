"""The runs that an agent's code is working on. Tables consult this, so that an agent need not."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltorch.agents.parts.blame import users_line
from rltorch.agents.parts.explore import Behaviour, masked
from rltorch.envs.base import BatchEnv, Position
from rltorch.errors import UserError
from rltorch.fuse.rng import Random

ERROR, STRAYED = "<error>", "<strayed>"  # variables of every batch: the sum of errors, and which table a bad index hit
STALE = "<stale>"  # a variable while reads are watched
ILLEGAL_ACTION = -1  # in place of a table's number

Read = tuple[Any, Tensor | None]  # a table, and the row if that is known


class Clock(NamedTuple):
    """A copy's counts, the latest step included. Each is int32 [batch]."""

    steps: Tensor
    episodes: Tensor  # that have ended
    age: Tensor  # steps of the present episode


class Next(NamedTuple):
    """How rows are read for `t.next_state`.

    After termination they are 0. The row that is fetched then is that of the new episode's start, which the choice of
    the next action needs anyway.
    """

    state: Tensor
    position: Position
    terminated: Tensor


@dataclass
class Batch:
    """Each tensor is [batch]."""

    run: Tensor
    lane: Tensor  # the copy's number among all the job's
    numbers: dict[str, Tensor]  # hyperparameters by key. One that is the same in all settings has no dimension
    variables: dict[str, Tensor]  # the arrays that hold one value for each copy, which thus stays in a register
    clock: Clock
    random: Random
    env: BatchEnv | None = None  # None while grading, which sees the tables unmasked
    exploration: Any = None
    position: Any = None  # where the next action is chosen
    next: Next | None = None
    active: Tensor | None = None  # the copies whose writes count. None for all
    looping: Tensor | None = None  # within `repeat`: the copies that are still in the loop
    shared: bool = False  # whether several copies feed each run
    as_numbers: AbstractContextManager[Any] = field(default_factory=nullcontext)
    everywhere: tuple[Tensor, Any] | None = None  # while grading: every state of some runs, and those runs
    reads: list[Read] = field(default_factory=list)
    watched: list[Read] = field(default_factory=list)
    writes: int = 0
    known_masked: list[Tensor] = field(default_factory=list)

    def follows(self, state: Tensor) -> bool:
        return self.next is not None and state is self.next.state

    def fetched(self, state: Tensor) -> Tensor:
        """The state whose rows are fetched when an agent asks for this one's."""
        return self.next.position.state if self.next and self.follows(state) else state

    def allowed(self, state: Tensor) -> Tensor | None:
        """The mask that goes with `fetched(state)`, or None if every action is always legal."""
        if self.env is None:
            return None
        if self.next and self.follows(state):
            return self.env.legal(self.next.position)
        if state is self.position.state:
            return self.env.legal(self.position)
        return self.env.legal_in(self.position, self.within(state, self.env.n_states))

    def legal(self, state: Tensor) -> Tensor | None:
        legal = self.allowed(state)
        if legal is not None and self.next and self.follows(state):
            return legal | self.next.terminated[:, None]
        return legal

    def behaviour(self, state: Tensor, values: Tensor) -> Behaviour:
        if self.env is None or self.exploration is None:
            raise UserError(f"{users_line()}: there is no exploring policy here.")
        self.check("action_values", values, (self.env.n_actions,))
        legal = self.legal(state)
        if not any(values is known for known in self.known_masked):
            values = masked(values.float(), legal)
        behaviour: Behaviour = self.exploration.behaviour(self.fetched(state), values, legal)
        return behaviour

    def only(self, where: Tensor | None) -> Tensor | None:
        """The active copies among these."""
        if where is None:
            return self.active
        where = self.spread("where", where, torch.bool)
        return where if self.active is None else self.active & where

    @contextmanager
    def restricted(self, where: Tensor) -> Iterator[None]:
        """For a while, only these copies' writes count."""
        everyone, self.active = self.active, self.only(where)
        yield
        self.active = everyone

    def assign(self, variable: str, value: Tensor, where: Tensor | None = None) -> None:
        where = self.only(where)
        self.variables[variable] = value if where is None else torch.where(where, value, self.variables[variable])

    def within(self, index: Any, size: int, code: int = 0, where: Tensor | None = None) -> Tensor:
        """An index that cannot leave its run's table. One that would have is reported under `code`."""
        known = self.random.bounds.get(id(index))
        if known and known[1] <= size:
            return known[0]
        if index is None:
            raise UserError(f"{users_line()}: an index is None. For t.next_action, set chooses_first = True.")
        if isinstance(index, Tensor) and index.is_floating_point():
            raise UserError(f"{users_line()}: an index must be an integer, not {index.dtype}. Use .long().")
        index = self.spread("An index", index, torch.int32)
        index = torch.where(index < 0, index + size, index)
        inside = index.clamp(0, size - 1)
        if code:
            self.report(code, inside != index if where is None else (inside != index) & where)
        return self.random.trust(inside, size)

    def report(self, code: int, where: Tensor) -> None:
        self.assign(STRAYED, torch.full_like(self.run, code), where)

    def spread(self, what: str, value: Any, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> Tensor:
        """A number or a tensor, as a [batch, *shape] tensor of this dtype."""
        if isinstance(value, bool | int | float) or getattr(value, "ndim", None) == 0:
            filled = torch.full_like(self.run, value.item() if hasattr(value, "item") else value, dtype=dtype)
            return filled.view(-1, *[1] * len(shape)).expand(-1, *shape) if shape else filled
        self.check(what, value, shape)
        return value if value.dtype == dtype else value.to(dtype)

    def check(self, what: str, value: Any, shape: tuple[int, ...] = ()) -> None:
        if isinstance(value, Tensor) and value.shape == (len(self.run), *shape):
            return
        found = f"is a {type(value).__name__}"
        if isinstance(value, Tensor):
            sizes = ["batch" if k == 0 and size == len(self.run) else str(size) for k, size in enumerate(value.shape)]
            found = f"has shape [{', '.join(sizes)}]"
        wanted = ", ".join(["batch", *map(str, shape)])
        raise UserError(f"{users_line()}: {what} {found}. It must be a tensor of shape [{wanted}].")

    def overtakes(self, reads: list[Read], work: Callable[[], object]) -> Tensor:
        """Do some work. Returns the copies in which it may have written to what was read."""
        self.watched, self.variables[STALE] = reads, torch.zeros_like(self.run, dtype=torch.bool)
        work()
        self.watched = []
        return self.variables.pop(STALE)

    def note_write(self, table: Any, row: Tensor | None) -> None:
        """`row` is None if it could be any."""
        self.writes += 1
        for read in [read for watched, read in self.watched if watched is table]:
            stale = self.variables[STALE]
            is_unknown = self.shared or row is None or read is None
            self.variables[STALE] = torch.ones_like(stale) if is_unknown else stale | (row == read)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with self.as_numbers:
                yield
        finally:
            _current.reset(token)

    def nested(self, body: Callable[..., Any], *args: Any) -> Any:
        """Call code that may run any number of times. What it worked out is of no use afterwards."""
        reads = len(self.reads)
        with self.as_numbers:
            result = body(*args)
        self.reads[reads:] = {(table, None) for table, _ in self.reads[reads:]}
        return result


_current: ContextVar[Batch] = ContextVar("batch")


def current() -> Batch:
    if (batch := _current.get(None)) is None:
        raise UserError(
            f"{users_line()}: a table is indexed in an agent's learn, act or action_values, and not in setup. "
            "Give it first values with fill=."
        )
    return batch
