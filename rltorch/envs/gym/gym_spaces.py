"""Gymnasium's spaces as ours."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from rltorch.config.schema import Env
from rltorch.envs.spaces import Bins, Integers, Numbered, Product, Space
from rltorch.errors import NeedsBins, UserError
from rltorch.exact.mdp import MAX_CELLS

# A table of observations that are numbered as they occur has at most this many rows, and fewer with many actions.
CAPACITY, LEAST_CAPACITY, CELLS = 50_000, 2_000, 250_000


def observations(space: spaces.Space[Any] | None, env: Env, actions: int) -> Space:
    """The declared space's own numbering where a table can hold it, and else one for the observations that occur."""
    binned = (env.bins, env.low, env.high) != (None, None, None)
    if space is None and binned:
        raise UserError("env.bins, env.low and env.high need an observation_space of floats. Declare one.")
    if space is None or not (binned or _fits(space, actions)):
        return Numbered(min(max(CELLS // actions, LEAST_CAPACITY), CAPACITY))
    ours = observation_space(space, env)
    if ours.size > 10**15:
        raise UserError(
            f"Bins for {_brief(space)} give over 10^15 states. Use fewer env.bins, or a smaller observation. "
            "Without env.bins, images are numbered as they occur."
        )
    return ours


def _fits(space: spaces.Space[Any], actions: int) -> bool:
    return _digits(space) + math.log10(actions) <= math.log10(MAX_CELLS) + 1e-9


def _digits(space: spaces.Space[Any]) -> float:
    """The logarithm of a space's size. A vector of floats counts for nothing, so that it is asked for bins."""
    match space:
        case spaces.Discrete():
            return math.log10(space.n)
        case spaces.Tuple() | spaces.Dict():
            return sum(map(_digits, space.values() if isinstance(space, spaces.Dict) else space))
        case spaces.MultiDiscrete():
            return float(np.log10(space.nvec, dtype=float).sum())
        case spaces.MultiBinary():
            return math.prod(space.shape) * math.log10(2)
        case spaces.Box() if list(_float_boxes(space)):
            return 0 if space.low.squeeze().ndim < 2 else math.inf
        case spaces.Box() if space.is_bounded():
            return float(np.log10(space.high.astype(float) - space.low + 1).sum())
    return math.inf


def observation_space(space: spaces.Space[Any], env: Env) -> Space:
    boxes = list(_float_boxes(space))
    count = sum(box.low.size for box in boxes)
    if not boxes and (env.bins, env.low, env.high) != (None, None, None):
        raise UserError(
            f"env.bins, env.low and env.high are for float observations, and {_brief(space)} has none. Remove them."
        )
    if boxes and env.bins is None:
        raise NeedsBins(
            f"The observations are {count} floats, and a table needs bins for them. "
            "Set env.bins=8, or a list with one for each."
        )
    options = [
        _per_dimension(name, value, count)
        for name, value in {"bins": env.bins, "low": env.low, "high": env.high}.items()
    ]
    bounds = [(float(low), float(high)) for box in boxes for low, high in zip(box.low.flat, box.high.flat, strict=True)]
    return _convert(space, (_bins(k, *bounds[k], *(option[k] for option in options)) for k in range(count)))


def action_space(space: spaces.Space[Any]) -> Space:
    if list(_float_boxes(space)):
        raise UserError(
            f"The actions are continuous: {_brief(space)}. "
            "Wrap the environment so that they are Discrete, as DiscretizeAction does."
        )
    return _convert(space, iter(()))


def _float_boxes(space: spaces.Space[Any]) -> Iterator[spaces.Box]:
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        yield space
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _float_boxes(part)


def _convert(space: spaces.Space[Any], bins: Iterator[Bins]) -> Space:
    match space:
        case spaces.Discrete():
            return Integers(int(space.n), int(space.start))
        case spaces.Tuple():
            return Product([_convert(part, bins) for part in space])
        case spaces.Dict():
            return Product([_convert(part, bins) for part in space.values()], keys=list(space.keys()))
        case spaces.MultiDiscrete():
            parts: list[Space] = [
                Integers(int(n), int(start)) for n, start in zip(space.nvec.flat, space.start.flat, strict=True)
            ]
        case spaces.MultiBinary():
            parts = [Integers(2)] * math.prod(space.shape)
        case spaces.Box() if list(_float_boxes(space)):
            parts = [next(bins) for _ in space.low.flat]
        case spaces.Box() if space.is_bounded():
            parts = [
                Integers(int(high) - int(low) + 1, int(low))
                for low, high in zip(space.low.flat, space.high.flat, strict=True)
            ]
        case _:
            raise UserError(
                f"A table cannot hold {_brief(space)}. "
                "Use Discrete, MultiDiscrete or bounded Box spaces, or Tuples and Dicts of them."
            )
    return Product(parts, shape=[int(n) for n in space.shape])


def _per_dimension(name: str, value: Any, count: int) -> list[Any]:
    values = value if isinstance(value, list) else [value] * count
    if len(values) != count or not all(v is None or isinstance(v, int | float) for v in values):
        raise UserError(
            f"env.{name}={value} must be one number, or a list of {count}: one for each float in an observation."
        )
    return values


def _bins(dimension: int, floor: float, ceiling: float, n: Any, low: float | None, high: float | None) -> Bins:
    if not isinstance(n, int) or n < 1:
        raise UserError(f"env.bins holds {n}. It must hold whole numbers above 0.")
    first, last = floor if low is None else low, ceiling if high is None else high
    if n == 1:
        return Bins(1, 0.0, 1.0)
    if not -1e30 < first < last < 1e30:
        raise UserError(
            f"Dimension {dimension} of the observations runs from {first:g} to {last:g}. "
            "Give it a finite range with env.low and env.high."
        )
    slack = 1e-5 * (last - first)
    return Bins(
        n, first, last, floor - slack if low is None else -math.inf, ceiling + slack if high is None else math.inf
    )


def _brief(space: spaces.Space[Any]) -> str:
    return " ".join(str(space).split())[:80]
