"""Loops and branches whose course differs from run to run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rltorch import fuse
from rltorch.agents.parts import batch
from rltorch.agents.parts.arrays import DTYPES
from rltorch.agents.parts.blame import users_line
from rltorch.errors import UserError
from rltorch.fuse.trees import tree_map


def repeat(count: Any, body: Callable[..., Any], *carried: Any, until: Callable[..., Tensor] | None = None) -> Any:
    """In each run: `for i in range(count): carried = body(i, *carried)`, which stops early once `until(*carried)`.

    `count` is a number or [batch]. Returns what is carried: nothing, one tensor, or a tuple of several.
    """
    b = batch.current()
    if b.shared:
        raise UserError(
            f"{users_line()} loops within a step, so it cannot share its tables between copies. Use num_envs=1."
        )
    count, branch = b.spread("The count", count, torch.int32), b.random.branching()
    outside = b.active, b.looping
    first = tuple(
        b.spread("What is carried", x, DTYPES[getattr(x, "dtype", type(x))]) if _is_number(x) else x for x in carried
    )

    def once(i: Tensor, active: Tensor, state: Any) -> Any:
        values, b.variables = state[0], dict(state[1])
        b.active = b.looping = active
        with branch(i):
            returned = b.nested(body, i, *values)
        after = (returned,) if len(values) == 1 else tuple(returned or ()) if values else ()
        if len(after) != len(values) or (returned is None and values):
            raise UserError(f"{users_line()}: the body of repeat must return the {len(values)} values that it carries.")
        like = tree_map(lambda new, old: b.spread("What is carried", new, old.dtype, old.shape[1:]), after, values)
        return like, b.variables

    def done(state: Any) -> Tensor:
        assert until is not None
        b.variables = dict(state[1])
        stops: Tensor = b.nested(until, *state[0])
        return stops

    count = count if b.active is None else torch.where(b.active, count, 0)
    last, b.variables = fuse.repeat(count, once, (first, dict(b.variables)), done if until else None)
    b.active, b.looping = outside
    return last[0] if len(last) == 1 else last or None


def when(flags: Tensor, body: Callable[[], object]) -> None:
    """In each run: `if flag: body()`. It is quicker than a `where=` if few runs have the flag, or within `repeat`."""
    b = batch.current()
    if not b.shared:
        repeat(flags, lambda _: body())
        return
    with b.restricted(flags):
        body()


def rarely(mask: Tensor, compute: Callable[[], Tensor], otherwise: Any) -> Tensor:
    """`torch.where(mask, compute(), otherwise)`, which skips `compute` when no run needs it. It must only read."""
    b = batch.current()
    branch, variables, writes = b.random.branching(), dict(b.variables), b.writes

    def computed() -> Tensor:
        b.variables = dict(variables)
        with branch(0):
            value: Tensor = b.nested(compute)
        if b.writes > writes:
            raise UserError(f"{users_line()}: a table is written within rarely or action_values, which must only read.")
        return value

    otherwise = b.spread("otherwise", otherwise, torch.float32) if _is_number(otherwise) else otherwise
    result = fuse.rarely(mask, computed, otherwise)
    b.variables = variables
    return result


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float) or getattr(x, "ndim", None) == 0
