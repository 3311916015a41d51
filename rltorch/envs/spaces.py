"""Numbering an environment's observations and actions from 0, and back.

A space is plain data, so a result can store it and play in the real environment later.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from rltorch.errors import UserError

LONGEST_ARRAY = 64  # that is kept item by item; a longer one is kept as a digest
LONGEST_LABEL = 48


class Outside(ValueError):
    """A value is not in its space. The message says what would be."""


class Space(ABC):
    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def index(self, value: Any) -> int: ...

    @abstractmethod
    def value(self, index: int) -> Any: ...

    def label(self, index: int) -> str:
        return str(self.value(index))

    @property
    def used(self) -> int:
        """How many numbers, from 0, stand for something."""
        return self.size

    def trimmed(self) -> "Space":
        """The space for tables that are cut to `used` rows."""
        return self

    def state(self) -> Any:
        """What it has learned since it was made, as plain data for a checkpoint."""
        return None

    def restore(self, state: Any) -> None:  # noqa: B027
        """Take back what `state` gave."""

    def data(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]
        if "parts" in own:
            own["parts"] = [part.data() for part in own["parts"]]
        return own | {"kind": type(self).__name__}


@dataclass
class Integers(Space):
    """`n` of them, from `start`. `labels` only name them in reports."""

    n: int
    start: int = 0
    labels: list[str] | None = None

    @property
    def size(self) -> int:
        return self.n

    def index(self, value: Any) -> int:
        try:
            whole = int(value)
            if whole == value and 0 <= whole - self.start < self.n:
                return whole - self.start
        except (TypeError, ValueError, OverflowError):
            pass
        raise Outside(f"a whole number from {self.start} to {self.start + self.n - 1}")

    def value(self, index: int) -> int:
        return index + self.start

    def label(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index + self.start)


@dataclass
class Names(Space):
    names: list[str]

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def index(self, value: Any) -> int:
        if str(value) not in self._numbers:
            raise Outside(f"a name such as {self.names[0]!r}")
        return self._numbers[str(value)]

    def value(self, index: int) -> str:
        return self.names[index]


@dataclass
class Bins(Space):
    """`n` equal ranges of a float. Values from `floor` to `low`, or `high` to `ceiling`, join the outer bins."""

    n: int
    low: float
    high: float
    floor: float = -math.inf
    ceiling: float = math.inf

    @property
    def size(self) -> int:
        return self.n

    def index(self, value: Any) -> int:
        if not self.floor <= value <= self.ceiling:
            raise Outside(f"a number from {self.floor:.5g} to {self.ceiling:.5g}")
        return int(min(max((value - self.low) / (self.high - self.low) * self.n, 0), self.n - 1))

    def value(self, index: int) -> float:
        """The middle of a bin."""
        return self.low + (index + 0.5) * (self.high - self.low) / self.n

    def label(self, index: int) -> str:
        return f"{self.value(index):.4g}" if self.n > 1 else "any"


@dataclass
class Product(Space):
    """Parts in row-major order: those of a tuple, of a dict with `keys`, or of an array with `shape`."""

    parts: list[Space]
    keys: list[str] | None = None
    shape: list[int] | None = None

    @cached_property
    def _sizes(self) -> list[int]:
        return [part.size for part in self.parts]

    @property
    def size(self) -> int:
        return math.prod(self._sizes)

    def index(self, value: Any) -> int:
        try:
            items = (
                [value[key] for key in self.keys]
                if self.keys
                else value
                if self.shape is None
                else np.ravel(value).tolist()
            )
            index = 0
            for part, size, item in zip(self.parts, self._sizes, items, strict=True):
                index = index * size + part.index(item)
        except Outside as error:
            raise Outside(f"{error} where it has {item}") from None
        except (TypeError, ValueError, LookupError):
            raise Outside(f"a dict with the keys {self.keys}" if self.keys else f"{len(self.parts)} values") from None
        return index

    def _split(self, index: int) -> list[tuple[Space, int]]:
        digits = []
        for size in reversed(self._sizes):
            index, digit = divmod(index, size)
            digits.append(digit)
        return list(zip(self.parts, reversed(digits), strict=True))

    def value(self, index: int) -> Any:
        items = [part.value(digit) for part, digit in self._split(index)]
        if self.keys:
            return dict(zip(self.keys, items, strict=True))
        if self.shape is None:
            return tuple(items)
        return np.array(items, np.float32 if isinstance(self.parts[0], Bins) else None).reshape(self.shape)

    def label(self, index: int) -> str:
        items = [part.label(digit) for part, digit in self._split(index)]
        named = [f"{key}={item}" for key, item in zip(self.keys, items, strict=True)] if self.keys else items
        return f"({', '.join(named)})"


@dataclass
class Numbered(Space):
    """Observations of any kind, numbered as they first occur. With no `capacity`, it takes no new ones."""

    capacity: int | None = field(repr=False)
    seen: list[Any] = field(default_factory=list, repr=False)  # as `plain` gives them

    def __post_init__(self) -> None:
        self.restore(self.seen)

    @property
    def size(self) -> int:
        return self.capacity or self.used

    @property
    def used(self) -> int:
        return len(self.seen)

    def index(self, value: Any) -> int:
        key = plain(value)
        if key not in self._numbers:
            if self.capacity is None:
                raise Outside(f"one of the {self.used:,} observations that occurred, such as {self.label(0)}")
            if self.used == self.capacity:
                raise UserError(
                    f"The environment gave more than {self.capacity:,} different observations, which is the limit "
                    "where they are numbered as they occur. Leave out of them what does not matter, or round them."
                )
            self._numbers[key] = self.used
            self.seen.append(key)
        return self._numbers[key]

    def value(self, index: int) -> Any:
        return self.seen[index]

    def label(self, index: int) -> str:
        if index >= self.used:
            return "unused"
        text, tail = str(self.seen[index]).replace("'", "").replace("\n", "/"), f"... #{index}"
        return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - len(tail)] + tail

    def trimmed(self) -> "Numbered":
        return Numbered(None, self.seen)

    def state(self) -> list[Any]:
        return list(self.seen)

    def restore(self, state: list[Any]) -> None:
        self.seen = list(state)
        self._numbers = {key: number for number, key in enumerate(self.seen)}


def plain(value: Any) -> Any:
    """An observation as nested tuples of numbers and text. A list, a tuple and an array of equal items are one."""
    if value is None or type(value) in (int, str, bool, bytes):
        return value
    if isinstance(value, float):
        return "nan" if math.isnan(value) else float(value)
    if isinstance(value, Enum):
        return plain(value.value) if isinstance(value, int | str) else value.name
    if isinstance(value, np.ndarray) and value.size > LONGEST_ARRAY and value.dtype.kind in "biuf":
        digest = hashlib.blake2b(value.astype(np.float64).tobytes(), digest_size=10).hexdigest()
        return f"{'x'.join(map(str, value.shape))}:{digest}"
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return tuple(sorted(map(plain, value.items()), key=repr))
    if isinstance(value, Set):
        return tuple(sorted(map(plain, value), key=repr))
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Sequence):
        return tuple(map(plain, value))
    if is_dataclass(value):
        return tuple(plain(getattr(value, each.name)) for each in fields(value))
    raise Outside(f"numbers, text or arrays, or tuples and dicts of them, and not a {type(value).__name__}")


def from_data(data: dict[str, Any]) -> Space:
    own = {
        name: [from_data(p) for p in value] if name == "parts" else value
        for name, value in data.items()
        if name != "kind"
    }
    kinds: dict[str, type[Space]] = {kind.__name__: kind for kind in (Integers, Names, Bins, Product, Numbered)}
    return kinds[data["kind"]](**own)
