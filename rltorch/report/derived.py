"""Metrics that a preset works out from a finished job's curves. Tables and panels then take them as any other."""

from collections.abc import Callable
from dataclasses import replace

import torch

from rltorch.errors import UserError
from rltorch.results.curves import Curve
from rltorch.results.result import Result


def running_total(result: Result, name: str) -> Curve:
    """Each point counts for all the steps or episodes since the one before."""
    axis, x, y = result.curves[name]
    later = x > 0  # the point before any training stands for none of it
    widths = x[later].diff(prepend=x.new_zeros(1))
    return Curve(axis, x[later], (y[..., later].double() * widths).cumsum(-1))


def running_mean(result: Result, name: str) -> Curve:
    axis, x, total = running_total(result, name)
    return Curve(axis, x, total / x)


def squared_error(result: Result, name: str) -> Curve:
    """Against the exact value, or the optimum."""
    if not result.optimal or any(name not in targets for targets in result.optimal):
        raise UserError(f"{result.label} has no exact {name} to take an error against.")
    axis, x, y = result.curves[name]
    exact = torch.tensor([targets[name] for targets in result.optimal], dtype=torch.float64)
    return Curve(axis, x, (y - exact[:, None, None]).square())


KINDS: dict[str, Callable[[Result, str], Curve]] = {
    "total": running_total,
    "mean": running_mean,
    "squared_error": squared_error,
}


def added(result: Result, name: str, kind: str, of: str) -> Result:
    """The result with one more curve, whose last point is a metric."""
    if of not in result.curves:
        raise UserError(
            f"{result.label} has no curve of {of} to derive {name} from. It has {', '.join(result.curves)}."
        )
    curve = KINDS[kind](result, of)
    metrics = result.metrics | {name: curve.y[..., -1]}
    return replace(result, metrics=metrics, step_curves=result.step_curves | {name: curve})
