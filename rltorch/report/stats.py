"""Means with 95% Student-t intervals, over seeds. NaN marks a missing value, and an interval that cannot be had."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

HUGE = 1e300


class Interval(NamedTuple):
    mean: Any
    low: Any
    high: Any
    n: Any


def _moments(values: Any) -> tuple[Any, Any, Any]:
    """The count, the mean and the mean's squared standard error, over the first axis."""
    x = np.asarray(values)
    blocks = [x[first : first + 2048] for first in range(0, max(len(x), 1), 2048)]  # each fits in the cache
    n = len(x) - sum(np.count_nonzero(np.isnan(block), axis=0) for block in blocks)
    total = np.nansum if np.any(n < len(x)) else np.sum
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = sum(total(block.astype(np.float64), axis=0) for block in blocks) / n
        return n, mean, sum(total(np.square(block.astype(np.float64) - mean), axis=0) for block in blocks) / (n - 1) / n


def _around(mean: Any, variance: Any, freedom: Any, n: Any) -> Interval:
    half = stdtrit(freedom, 0.975) * np.sqrt(variance) * np.where(np.isfinite(mean), 1, np.nan)
    return Interval(mean, mean - half, mean + half, n)


def interval(values: Any) -> Interval:
    n, mean, variance = _moments(values)
    return _around(mean, variance, n - 1, n)


def welch(a: Any, b: Any) -> Interval:
    """The difference between the means of two independent samples."""
    (n_a, mean_a, var_a), (n_b, mean_b, var_b) = _moments(a), _moments(b)
    with np.errstate(invalid="ignore", divide="ignore"):
        freedom = (
            (var_a + var_b) ** 2 / (var_a**2 / (n_a - 1) + var_b**2 / (n_b - 1)) if var_a + var_b else n_a + n_b - 2
        )
    return _around(mean_a - mean_b, var_a + var_b, freedom, min(n_a, n_b))


def percentiles(values: Any) -> list[float]:
    """The 5th, 50th and 95th. Infinite values count."""
    x = np.asarray(values, dtype=np.float64)
    x = x[~np.isnan(x)]
    if not len(x):
        return [np.nan] * 3
    # NumPy would interpolate between infinities, and get NaN.
    found = np.percentile(x.clip(-HUGE, HUGE), [5, 50, 95])
    return [math.copysign(math.inf, p) if abs(p) > math.sqrt(HUGE) else float(p) for p in found]


def gap(optimum: float, value: float) -> float:
    """How far a value lies below the optimum. 0 where only float32's rounding parts them."""
    return 0.0 if math.isclose(optimum, value, rel_tol=1e-6, abs_tol=1e-12) else optimum - value
