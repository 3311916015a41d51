"""Tables of estimates, and the one rule by which they move toward targets."""

import math
from typing import Any

import torch
from torch import Tensor

from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import Array, Job
from rltorch.agents.parts.batch import ERROR
from rltorch.agents.parts.blame import users_line
from rltorch.agents.parts.schedules import is_small, step_size, takes_small_steps
from rltorch.errors import UserError
from rltorch.fuse import accumulate, pages, rng, store


class Values(Array):
    """A run's estimates, as `Values(states)` or `Values(states, ..., actions)`. They start at `q_init`, or at `fill`.

    Indexing by a state gives its row, with -inf for each illegal action. The row of `t.next_state` is 0 after
    termination. `counted` keeps `counts` whatever the step size.
    """

    def __init__(self, *shape: Any, fill: Any = None, counted: bool = False) -> None:
        super().__init__(*shape, fill=fill)
        self.counted = counted

    def __getitem__(self, index: Any) -> Tensor:
        b, index = batch.current(), self._indices(index)
        if not index or not self.by_state or isinstance(index[0], slice):
            return super().__getitem__(index)
        state, rest = index[0], index[1:]
        is_cell = len(index) == len(self.shape) and not any(isinstance(i, slice) for i in index)
        if not b.follows(state) and (is_cell or not self.by_action):
            return super().__getitem__(index)
        if not b.follows(state):
            state = b.within(state, self.shape[0], self.number)

        rows = self._fetch(b, (b.fetched(state),))
        if self.by_action and not is_cell and (legal := b.allowed(state)) is not None:
            rows = torch.where(legal.view(-1, *[1] * (rows.ndim - 2), self.shape[-1]), rows, -math.inf)
        rows = self._narrow(b, rows, rest, 1)
        if b.next and b.follows(state):
            rows = torch.where(b.next.terminated.view(-1, *[1] * (rows.ndim - 1)), 0.0, rows)
        if self.by_action and not rest:
            b.known_masked.append(rows)
        return self._named(rows)

    def update(self, cell: Any, target: Any, where: Tensor | None = None, rate: Any = None) -> Tensor:
        """Move a cell toward a target, at the job's step size or at `rate`. Returns the error, target - estimate.

        Copies that hit one cell move it once, toward the mean of their targets, and count as that many samples.
        """
        b = batch.current()
        cell, target = self._write(b, self._whole_index(cell), target, where)
        active, old = b.only(where), self.whole[cell]
        own_error = target - old if active is None else torch.where(active, target - old, 0.0)
        b.variables[ERROR] = b.variables[ERROR] + own_error.abs()

        error, samples = own_error, torch.ones_like(old) if active is None else active.float()
        if self.pool is not None:
            accumulate(self.pool, cell, torch.stack([error, samples], -1))
            errors, samples = self.pool[cell].unbind(-1)
            error = errors / samples

        record = [] if self.record is None else list(self.record[cell].unbind(-1))
        if record:
            record[0] = record[0] + samples.int()
        if rate is None:
            rate = step_size(self.lr, b, samples, record[0] if record else None)
        step = rate * error
        if self.carries:
            step, lost = self.carry(old, step, rate, *record)
            record[1] = torch.where(samples > 0, lost.view(torch.int32), record[1])

        new = old + step if active is None else torch.where(samples > 0, old + step, old)
        store(self.whole, cell, new, b.looping)
        if self.record is not None:
            store(self.record, cell, torch.stack(record, -1), b.looping)
        if self.pool is not None:
            self.pool[cell] = torch.zeros_like(old)[:, None].expand(-1, 2)
        return own_error

    def put(self, index: Any, value: Any, where: Tensor | None = None) -> None:
        super().put(index, value, where)
        if isinstance(value, Tensor) and value.ndim == 1:  # one that is not finite must reach the tally
            b = batch.current()
            b.assign(ERROR, b.variables[ERROR] + 0 * value.float(), where)

    def step_size(self, cell: Any) -> Tensor:
        """Count a visit to a cell, and return the job's step size for it. For an agent that moves cells by `add`."""
        b = batch.current()
        cell, ones = self._write(b, self._whole_index(cell), 1.0, None)
        if self.record is None:
            return step_size(self.lr, b, ones, None)
        count = (*cell, torch.zeros_like(b.run))
        if b.shared:
            accumulate(self.record, count, ones.int() if b.active is None else b.active.int())
        else:
            store(self.record, count, self.record[count] + 1, b.active)
        return step_size(self.lr, b, ones, self.record[count].clamp(min=1))

    def carry(self, old: Tensor, step: Tensor, rate: Any, count: Tensor, lost_bits: Tensor) -> tuple[Tensor, Tensor]:
        """The step with what rounding took from the last one, and what it will take from this one (Kahan, 1965)."""
        step = step + lost_bits.view(torch.float32)
        small = is_small(self.lr, rate, batch.current().numbers["gamma"], count)
        return step, torch.where(small, step - ((old + step) - old), 0.0)

    def _whole_index(self, cell: Any) -> tuple[Any, ...]:
        index = self._indices(cell)
        if len(index) < len(self.shape):
            raise UserError(
                f"{users_line()}: {self.name} has shape {list(self.shape)}, so a cell takes {len(self.shape)} indices, "
                "as in update((t.state, t.action), target)."
            )
        return index

    # What follows is for the driver, and for `Agent.end_round`.

    @property
    def counts(self) -> Tensor:
        """int32 [runs, *shape]: each cell's updates."""
        assert self.record is not None, "declare it with counted=True"
        return self.record[..., 0]

    def visited(self, runs: slice) -> Tensor:
        """[runs, states]: whether any cell of the state was ever updated."""
        if self.record is not None:
            return self.counts[runs].reshape(-1, self.shape[0], math.prod(self.shape[1:])).amax(-1) > 0
        bits = self.whole[runs].view(-1, self.shape[0], math.prod(self.shape[1:])).view(torch.int32)
        return bits.amax(-1) != torch.iinfo(torch.int32).min

    def _record_width(self, job: Job) -> int:
        """A cell's record holds its count and, where steps get small, the bits of what rounding took from the last."""
        config = job.config
        if takes_small_steps(config):
            return 2
        starts_at_zero = self.fill is None and not any(config.q_init) and not config.q_spread and job.init is None
        return int(self.counted or not starts_at_zero)

    def nbytes(self, job: Job) -> int:
        return super().nbytes(job) * (1 + self._record_width(job) + 2 * (job.config.num_envs > 1))

    def allocate(self, job: Job) -> None:
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return pages.zeros(job.runs, *self.shape, *shape, dtype=dtype, device=job.device)

        width = self._record_width(job)
        self.lr, self.carries = job.config.lr.name, width == 2
        self.by_state = self.shape[:1] == (job.states,)
        self.by_action = self.by_state and len(self.shape) > 1 and self.shape[-1] == job.actions
        self.whole = zeros()
        self.record = zeros(width, dtype=torch.int32) if width else None
        self.pool = zeros(2) if job.config.num_envs > 1 else None
        if self.fill is None:
            self._start(job)
        else:
            self._fill(job, torch.as_tensor(self.fill))

    def _start(self, job: Job) -> None:
        config, ones = job.config, [1] * len(self.shape)
        q_init = torch.tensor([setting["q_init"] for setting in config.settings()])
        # Any update turns -0.0 into another float. Tables that start at 0 thus show their visits for free.
        self._fill(job, torch.where(q_init == 0, -0.0, q_init).view(-1, *ones))
        if job.init is not None and self.by_action:
            self._fill(job, job.init[0].view(job.states, *ones[2:], job.actions))
        elif job.init is not None and self.shape == (job.states,):
            self._fill(job, job.init[1])
        if config.q_spread:
            spread = torch.tensor([setting["q_spread"] for setting in config.settings()], device=job.device)
            runs = config.first_run + torch.arange(config.seeds, device=job.device)[:, None]
            stream = rng.Stream.of(rng.identity(config.seed, runs, torch.tensor(-1 - self.number)))
            cells = torch.arange(math.prod(self.shape), dtype=torch.int32, device=job.device)
            noise = rng.Random(stream.at(cells)).uniform(-1, 1)
            self.whole.view(len(spread), *noise.shape).add_(spread[:, None, None] * noise)

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | ({} if self.record is None else {f"{self.name}/record": self.record})
