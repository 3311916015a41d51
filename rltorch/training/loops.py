"""The fastest way to repeat the driver's step that the job allows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import Values
from rltorch.envs.gym.live import LiveEnv
from rltorch.errors import UserError
from rltorch.fuse.trees import tree_map
from rltorch.training.copies import Copies
from rltorch.training.driver import Driver


def loop_for(driver: Driver, threads: int, unfused: Callable[[str], None]) -> fuse.Loop:
    """`unfused` is told what stood in the way, if the loop has to be eager."""
    config, live = driver.config, isinstance(driver.env, LiveEnv)
    busy = None if driver.in_lockstep or live else driver.busy
    loop: fuse.Loop = SeededEagerLoop(driver, busy)
    if config.backend != "eager":
        try:
            if live and driver.device.type != "cpu":
                raise fuse.Unsupported("a live environment away from the CPU")
            checked = [table.whole for table in driver.blueprint.tables if isinstance(table, Values)]
            fused = fuse.fused_loop(driver.step, driver.copies, config.num_envs, 1 if live else threads, checked, busy)
            _check_writes(fused, driver)
            loop = fused
        except fuse.Unsupported as reason:
            if config.device == "auto" and driver.device.type != "cpu":
                raise  # the job then goes to the CPU
            if config.backend == "fused":
                raise UserError(f"backend=fused cannot run this job, because of {reason}. Use backend=auto.") from None
            unfused(str(reason))
    return LiveLoop(loop, driver) if live else loop


def _check_writes(loop: Any, driver: Driver) -> None:
    """Blocks of runs take their steps at different times, which only a run's own tables do not notice."""
    pools = [table.pool for table in driver.blueprint.tables if isinstance(table, Values) and table.pool is not None]
    ours = {tensor.data_ptr() for tensor in (*driver.tensors().values(), *pools)}
    if any(table.data_ptr() not in ours for table in loop.graph.written()):
        raise fuse.Unsupported("a write to a tensor that is not one of the agent's tables", "")


class SeededEagerLoop(fuse.EagerLoop):
    """Code that draws from PyTorch's own generator repeats too, however the ticks are sliced."""

    def __init__(self, driver: Driver, busy: Callable[[Copies], Tensor] | None) -> None:
        self.driver, device = driver, driver.device
        self.generator = (
            torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        )
        super().__init__(self.seeded_step if driver.config.algo.checksum else driver.step, driver.copies, busy)

    def seeded_step(self, c: Copies) -> Copies:
        outside = self.generator.get_state()
        self.generator.manual_seed(int(c.stream.at(c.tally.steps).bits(0).raw.sum()))
        try:
            return self.driver.step(c)
        finally:
            self.generator.set_state(outside)


class LiveLoop:
    """Steps the real environments before each tick of the driver."""

    def __init__(self, inner: fuse.Loop, driver: Driver) -> None:
        self.inner, self.driver, self.backend, self.keep = inner, driver, inner.backend, inner.keep
        # NumPy views of the same memory answer in a tenth of the time.
        self.copies = tree_map(Tensor.numpy, driver.copies) if driver.device.type == "cpu" else driver.copies

    def advance(self, steps: int) -> None:
        driver, c = self.driver, self.copies
        assert isinstance(driver.env, LiveEnv)
        for _ in range(steps):
            playing = (driver.progress(c.tally) < c.quota).tolist()
            if driver.waits:
                waiting = driver.waiting(driver.copies).tolist()
                playing = [plays and not waits for plays, waits in zip(playing, waiting, strict=True)]
            elif True not in playing:
                return
            driver.env.play(playing, c.action.tolist())
            self.inner.advance(1)
