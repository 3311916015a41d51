"""Storage that an agent declares once, and that every run gets its own copy of."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import batch
from rltorch.agents.parts.batch import Batch
from rltorch.agents.parts.blame import users_line
from rltorch.agents.parts.explore import pick
from rltorch.config.schema import Config
from rltorch.errors import UserError
from rltorch.fuse import pages

DTYPES: dict[Any, torch.dtype] = {float: torch.float32, int: torch.int32, bool: torch.bool}
DTYPES |= {dtype: dtype for dtype in (torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)}


class Job(NamedTuple):
    """What a table must know to take up its memory."""

    config: Config
    states: int
    actions: int
    device: torch.device
    init: tuple[Tensor, Tensor] | None = None  # the Q and V to start from

    @property
    def runs(self) -> int:
        return len(self.config.settings()) * self.config.seeds


class Array:
    """A run's plain storage, read and assigned by index. With no shape it is one `value`.

    `fill` is a number, or a tensor that broadcasts to [settings, *shape]. `per="copy"` gives each of a run's copies of
    the environment its own, and `per="job"` all runs one between them.
    """

    whole: Tensor  # [runs, *shape]

    def __init__(
        self, *shape: Any, dtype: Any = torch.float32, fill: Any = 0, per: Literal["run", "copy", "job"] = "run"
    ) -> None:
        shape = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        if not all(hasattr(size, "__index__") and size > 0 for size in shape) or dtype not in DTYPES:
            raise UserError(
                f"{users_line()}: a table's sizes must be whole numbers above 0, not {shape}, "
                "and its dtype bool, int32, int64, float32 or float64."
            )
        if (declared := _declared.get(None)) is None:
            raise UserError(f"{users_line()}: a table must be declared in an agent's setup.")
        declared.append(self)
        self.shape, self.dtype, self.fill, self.per = tuple(map(int, shape)), DTYPES[dtype], fill, per
        self.number = len(declared)
        self.name = f"table {self.number}"
        self.in_register = False

    def __getitem__(self, index: Any) -> Tensor:
        b, index = batch.current(), self._indices(index)
        if self.in_register:
            b.reads.append((self, None))
            return b.variables[self.name].clone()
        leading = next((k for k, i in enumerate(index) if isinstance(i, slice)), len(index))
        return self._named(self._narrow(b, self._fetch(b, index[:leading]), index[leading:], leading))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.put(index, value)

    @property
    def value(self) -> Tensor:
        return self[()]

    @value.setter
    def value(self, value: Any) -> None:
        self.put((), value)

    def put(self, index: Any, value: Any, where: Tensor | None = None) -> None:
        """Assign, in the runs where `where` holds."""
        b = batch.current()
        if self.per == "job" or (b.shared and self.per == "run"):
            raise UserError(
                f"{users_line()} assigns to {self.name}, so it cannot share its tables between copies. Use num_envs=1."
            )
        cell, value = self._write(b, index, value, where)
        if self.in_register:
            b.assign(self.name, value, where)
        else:
            fuse.store(self.whole, cell, value, b.only(where))

    def add(self, index: Any, amount: Any, where: Tensor | None = None) -> None:
        """Like `+=`, and right even where copies share the table."""
        b = batch.current()
        if not b.shared or self.per == "copy":
            stored = Array.__getitem__(self, index)  # a row of `Values` would come with its -inf
            return self.put(index, stored + amount, where)
        cell, amount = self._write(b, index, amount, where)
        active = b.only(where)
        return fuse.accumulate(self.whole, cell, amount if active is None else _zero_unless(active, amount))

    def _named(self, rows: Tensor) -> Tensor:
        """So that an error can say whose rows they are."""
        vars(rows)["table_name"] = self.name
        return rows

    def _indices(self, index: Any) -> tuple[Any, ...]:
        index = tuple(index) if isinstance(index, tuple | list) else (index,)
        if len(index) > len(self.shape):
            raise UserError(f"{users_line()}: {self.name} has shape {list(self.shape)}, and got {len(index)} indices.")
        return index

    def _cell(self, b: Batch, index: tuple[Any, ...], where: Tensor | None = None) -> tuple[Tensor, ...]:
        owner = {"run": b.run, "copy": b.lane}[self.per] if self.per != "job" else torch.zeros_like(b.run)
        return owner, *(b.within(i, size, self.number, where) for i, size in zip(index, self.shape, strict=False))

    def _fetch(self, b: Batch, index: tuple[Any, ...]) -> Tensor:
        if b.everywhere and self.per == "run" and len(index) == 1 and index[0] is b.everywhere[0]:
            rows = self.whole[b.everywhere[1]].flatten(0, 1)
            if len(rows) == len(b.run):
                return rows.clone()
        cell = self._cell(b, index)
        b.reads.append((self, cell[1] if index else None))
        return self.whole[cell]

    def _narrow(self, b: Batch, rows: Tensor, index: tuple[Any, ...], done: int) -> Tensor:
        """Apply the indices that are left to rows that have been fetched."""
        dim = 1
        for i, size in zip(index, self.shape[done:], strict=False):
            if isinstance(i, slice):
                rows = rows[(slice(None),) * dim + (i,)]
                dim += 1
            else:
                rows = pick(rows, b.within(i, size, self.number), dim)
        return rows

    def _write(self, b: Batch, index: Any, value: Any, where: Tensor | None) -> tuple[tuple[Tensor, ...], Tensor]:
        index = self._indices(index)
        while index and isinstance(index[-1], slice) and index[-1] == slice(None):
            index = index[:-1]
        if b.everywhere or any(isinstance(i, slice) for i in index):
            raise UserError(f"{users_line()}: {self.name} is written a cell or a row at a time, in learn or act.")
        cell = self._cell(b, index, where)
        b.note_write(self, cell[1] if index else None)
        return cell, b.spread(f"What is written to {self.name}", value, self.dtype, self.shape[len(index) :])

    # What follows is for the driver.

    def owners(self, job: Job) -> int:
        return {"run": job.runs, "copy": job.runs * job.config.num_envs, "job": 1}[self.per]

    def bytes_of_one(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def nbytes(self, job: Job) -> int:
        return self.owners(job) * self.bytes_of_one()

    def allocate(self, job: Job) -> None:
        self.in_register = not self.shape and self.owners(job) == job.runs * job.config.num_envs and self.per != "job"
        self.whole = pages.zeros(self.owners(job), *self.shape, dtype=self.dtype, device=job.device)
        if isinstance(self.fill, Tensor) or self.fill:
            self._fill(job, torch.as_tensor(self.fill))

    def _fill(self, job: Job, fill: Tensor) -> None:
        settings = 1 if self.per == "job" else len(job.config.settings())
        try:
            fill = fill.broadcast_to(settings, *self.shape)
        except RuntimeError:
            raise UserError(f"{self.name} has shape {list(self.shape)}, and its fill {list(fill.shape)}.") from None
        self.whole.view(settings, -1, *self.shape).copy_(fill[:, None])

    def tensors(self) -> dict[str, Tensor]:
        """What a checkpoint must hold."""
        return {self.name: self.whole}


def _zero_unless(mask: Tensor, values: Tensor) -> Tensor:
    return fuse.select(mask, values, torch.zeros_like(values))


_declared: ContextVar[list[Array]] = ContextVar("declared")


@contextmanager
def declaring() -> Iterator[list[Array]]:
    """Collects the tables that are made within it."""
    token = _declared.set([])
    try:
        yield _declared.get()
    finally:
        _declared.reset(token)


def give_names(holder: Any, tables: list[Array], prefix: str = "", depth: int = 3) -> None:
    """Call each table by the attributes and items that lead to it, as in `episode.path`."""
    items = enumerate(holder) if isinstance(holder, list | tuple) else getattr(holder, "__dict__", holder).items()
    for key, item in items:
        if isinstance(item, Array):
            if item in tables and item.name == f"table {item.number}":
                item.name = f"{prefix}{key}"
        elif depth and (isinstance(item, list | tuple | dict) or (hasattr(item, "__dict__") and not callable(item))):
            give_names(item, tables, f"{prefix}{key}.", depth - 1)
