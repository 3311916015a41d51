"""Which values are plain data, and whose code is searched, trusted or kept out."""

import re
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

import numpy as np

# Values that cannot change.
ATOMS = frozenset(
    {int, float, complex, bool, str, bytes, range, Fraction, Decimal, re.Pattern, types.NoneType, types.EllipsisType}
    | set(np.sctypeDict.values()) - {np.void, np.object_}
)
MAPPINGS = frozenset({dict, defaultdict, OrderedDict, Counter})
CONTAINERS = MAPPINGS | {list, deque, set, bytearray, np.ndarray}

# Libraries whose functions depend on their arguments alone, or on a global generator, which is checked.
PURE = frozenset(
    {"__future__", "_bisect", "_collections", "_functools", "_heapq", "_operator", "abc", "bisect", "builtins", "cmath"}
    | {"collections", "contextlib", "copy", "dataclasses", "decimal", "enum", "fractions", "functools", "heapq"}
    | {"itertools", "json", "logging", "math", "numbers", "operator", "re", "reprlib", "statistics", "string"}
    | {"textwrap", "types", "typing", "typing_extensions", "warnings", "gymnasium", "networkx", "numpy", "scipy"}
)
SEARCHED = ("gymnasium.envs.", "gymnasium.wrappers.")  # a program may have edited these
IMMUTABLE_TYPE, HEAP_TYPE = 1 << 8, 1 << 9  # among the flags of a class

Origin = Literal["own", "pure", "foreign"]


class Origins:
    """Own code is the user's files, and the packages that the environment and its wrappers come from."""

    def __init__(self, classes: list[type]) -> None:
        self.packages = {base.__module__.partition(".")[0] for kind in classes for base in kind.__mro__} - PURE

    def of_module(self, name: str) -> Origin:
        package = name.partition(".")[0]
        file = str(getattr(sys.modules.get(name), "__file__", ""))
        if package in PURE and not (name.startswith(SEARCHED) and not name.endswith(".registration")):
            return "pure"
        if file.endswith((".so", ".pyd")):
            return "foreign"
        if package in self.packages or package == "gymnasium":
            return "own"
        installed = "site-packages" in file or "dist-packages" in file
        return "foreign" if installed or package in sys.stdlib_module_names or package == "rltorch" else "own"

    def of_class(self, kind: type) -> Origin:
        if kind.__module__ == "builtins" and _in_python(kind):  # it was defined under `exec`
            return "own"
        return self.of_module(kind.__module__)


def _in_python(kind: type) -> bool:
    """Whether a `class` statement made it."""
    return bool(kind.__flags__ & HEAP_TYPE) and not kind.__flags__ & IMMUTABLE_TYPE


def is_transparent(kind: type) -> bool:
    """Whether an instance has no state other than its attributes."""
    if kind is types.SimpleNamespace:
        return True
    made_in_c = any(isinstance(vars(base).get("__new__"), types.BuiltinFunctionType) for base in kind.__mro__[:-1])
    return _in_python(kind) and not made_in_c


def slots_of(kind: type) -> list[str]:
    """The attributes that `__slots__` declares."""
    members: list[tuple[str, Any]] = [item for base in kind.__mro__ for item in vars(base).items()]
    return [name for name, member in members if type(member) is types.MemberDescriptorType and name != "__dict__"]
