"""Checks of single values, and the types by which a field of an agent or a task asks for one."""

import math
import os
from collections.abc import Callable
from typing import Annotated, Any

MAX_STEPS = 2_000_000_000  # of one run: its counters are 32 bits wide

Grid = tuple[float, ...]  # the values of one hyperparameter
Check = Callable[[Any], Any]  # returns the typed value, or raises ValueError("what would be right")


def number(low: float = -math.inf, high: float = math.inf, above: bool = False) -> Check:
    ranges = []
    if low > -math.inf:
        ranges.append(f"{'above' if above else 'at least'} {low:g}")
    if high < math.inf:
        ranges.append(f"at most {high:g}")

    def check(value: Any) -> float:
        real = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e38
        if not real or not low <= value <= high or (above and value == low):
            raise ValueError(f"a finite number {' and '.join(ranges)}".strip())
        return float(value)

    return check


def whole(low: int, high: int = MAX_STEPS) -> Check:
    def check(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high or value % 1:
            raise ValueError(f"a whole number from {low:,} to {high:,}")
        return int(value)

    return check


def grid(each: Check) -> Check:
    def check(value: Any) -> Grid:
        values = tuple(map(each, value if isinstance(value, list) else [value]))
        if not values or len(set(values)) < len(values):
            raise ValueError("a number, or a list of different numbers")
        return values

    return check


def one_of(*options: Any) -> Check:
    def check(value: Any) -> Any:
        if value not in options:
            raise ValueError("one of " + ", ".join(str(option).lower() for option in options))
        return value

    return check


def a(kinds: Any, description: str) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds) or value == "":
            raise ValueError(description)
        return value

    return check


def a_path(value: Any) -> str:
    return os.path.expanduser(str(a(str | int, "a path")(value)))


def a_policy(value: Any) -> Any:
    return value if callable(value) else os.path.expanduser(str(a(str | int, "random, optimal or a run folder")(value)))


Share = Annotated[float, number(0, 1)]
NonNegative = Annotated[float, number(0)]
Count = Annotated[int, whole(1)]
