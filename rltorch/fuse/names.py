"""PyTorch's many names for an operation, each brought to one."""

import re
from functools import cache
from typing import Any

from torch import Tensor

SYNONYMS = {
    "sub": "subtract", "mul": "multiply", "div": "divide truediv true_divide", "rdiv": "rtruediv",
    "floor_divide": "floordiv", "remainder": "mod", "neg": "negative", "abs": "absolute", "sign": "sgn",
    "trunc": "fix", "clamp": "clip", "maximum": "clamp_min", "minimum": "clamp_max", "sigmoid": "expit",
    "and": "bitwise_and logical_and", "or": "bitwise_or logical_or", "xor": "bitwise_xor logical_xor",
    "not": "invert bitwise_not logical_not", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
    "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "matmul": "mm mv bmm", "linalg_vector_norm": "linalg_norm", "cat": "concat concatenate",
    "to": "float double int long bool type_as as_tensor",
}  # fmt: skip
_PLAIN = {synonym: name for name, synonyms in SYNONYMS.items() for synonym in synonyms.split()}
KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def name_of(func: Any) -> tuple[str, bool]:
    """An op's plain name, and whether it works in place. An attribute, such as `shape`, counts as an op."""
    return _plain(func.__self__.__name__ if func.__name__ == "__get__" else func.__name__)


@cache
def _plain(name: str) -> tuple[str, bool]:
    in_place = name.endswith("_") and not name.endswith("__")
    if reflected := re.fullmatch(r"__r(add|mul|and|or|xor)__", name):
        name = reflected[1]
    elif augmented := re.fullmatch(r"__i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift)__", name):
        name, in_place = augmented[1], True
    name = name.strip("_").removeprefix("special_")
    return _PLAIN.get(name, name), in_place


def out_of_place(func: Any) -> Any:
    """The method of a tensor that does what an in-place op does, on a copy. None if there is none."""
    name = func.__name__
    return getattr(Tensor, name.replace("__i", "__", 1) if name.endswith("__") else name.removesuffix("_"), None)
