"""A draw of a real number, which is decided only as far as the code that uses it can tell."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from rltorch.envs.gym.discovery.branches import MAX_OPTIONS, Branches
from rltorch.envs.gym.discovery.inert import is_number
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.discovery.traces import Weights

TAIL = 7.5  # standard deviations, beyond which lies 6e-14 of a normal distribution
SLIVER = 1e-13  # probabilities that were summed in floating point miss 1 by about this much


class Variate:
    """A standard uniform or normal variable, known to lie from `low` to `high`."""

    def __init__(self, branches: Branches, normal: bool) -> None:
        branches.draws += 1
        self.branches = branches
        self.normal = normal
        self.low, self.high = (-TAIL, TAIL) if normal else (0.0, 1.0)
        self.spent = False  # on a sum, which no longer knows of it

    @property
    def is_noise(self) -> bool:
        """Whether it is normal, and nothing has depended on it."""
        return self.normal and not self.spent and (self.low, self.high) == (-TAIL, TAIL)

    def settle(self, cuts: Iterable[float]) -> float:
        """Decide which of the cuts it lies between. Gives a value that lies there too."""
        if self.spent:
            raise Doubt("it uses a normal draw both alone and in a sum with another")
        cells, weights = _cells(self.normal, self.low, self.high, tuple(cuts))
        if len(cells) > 1:
            self.low, self.high = cells[self.branches.pick(weights)]
        return (self.low + self.high) / 2


@lru_cache(4096)
def _cells(normal: bool, low: float, high: float, cuts: tuple[float, ...]) -> tuple[list[tuple[float, float]], Weights]:
    """The parts into which the cuts divide a range, and the probability of each."""
    inner = {cut for cut in cuts if low + SLIVER * abs(low) < cut < high - SLIVER * abs(high)}
    cells = list(pairwise([low, *sorted(inner), high]))
    mass = _normal_mass if normal else lambda start, end: end - start
    return cells, [mass(*cell) / mass(low, high) for cell in cells]


def _normal_mass(low: float, high: float, /) -> float:
    if low < 0:  # `erfc` is precise in the upper tail
        low, high = -high, -low
    return (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2


class Continuous:
    """`shift + scale * variate`. Comparing or rounding it branches; as a reward, a normal one is noise."""

    __array_ufunc__ = None  # so that NumPy leaves the operators to us

    def __init__(self, variate: Variate, shift: float = 0.0, scale: float = 1.0) -> None:
        self.variate = variate
        self.shift = shift
        self.scale = scale

    def _among(self, cuts: Iterable[float]) -> float:
        """A plain number that is on the same side of every cut."""
        if (self.shift, self.scale) != (0, 1):
            cuts = [(cut - self.shift) / self.scale for cut in cuts]
        return self.shift + self.scale * self.variate.settle(cuts)

    def _against(self, other: Any) -> Any:
        if type(other) is Continuous:
            return (self - other)._among([0]), 0
        return self._among([float(other)] if is_number(other) else np.ravel(other).tolist()), other

    def __lt__(self, other: Any) -> Any:
        value, other = self._against(other)
        return value < other

    def __gt__(self, other: Any) -> Any:
        value, other = self._against(other)
        return value > other

    def __floor__(self) -> int:
        low, high = sorted(self.shift + self.scale * end for end in (self.variate.low, self.variate.high))
        if high - low > MAX_OPTIONS:
            self.refuse()
        return math.floor(self._among(range(math.ceil(low), math.floor(high) + 1)))

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        whole = math.floor(self)
        return whole + 1 if whole < 0 else whole

    def __round__(self, digits: int | None = None) -> int:
        return math.floor(self + 0.5) if not digits else self.refuse()

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __add__(self, other: Any) -> Any:
        if type(other) is Continuous:
            return self._add_noise(other)
        if is_number(other):
            return Continuous(self.variate, self.shift + float(other), self.scale)
        return NotImplemented

    def _add_noise(self, other: "Continuous") -> "Continuous":
        if other.variate is self.variate or not (self.variate.is_noise and other.variate.is_noise):
            self.refuse()
        self.variate.spent = other.variate.spent = True
        total = Variate(self.variate.branches, normal=True)
        return Continuous(total, self.shift + other.shift, math.hypot(self.scale, other.scale))

    def __mul__(self, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        return Continuous(self.variate, self.shift * float(other), self.scale * float(other)) if other else 0.0

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __sub__(self, other: Any) -> Any:
        return self + other * -1

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.searchsorted and args[1] is self:
            return np.searchsorted(args[0], self._among(np.ravel(args[0]).tolist()))
        if function is np.clip and len(args) == 3 and all(map(is_number, args[1:])):
            return min(max(self, args[1]), args[2])
        if function is np.round and len(args) == 1 and not kwargs:
            return np.float64(round(self))
        return self.refuse()

    def refuse(self, *args: Any) -> NoReturn:
        raise Doubt(
            f"it computes with a {'normal' if self.variate.normal else 'uniform'} draw, which has endless outcomes. "
            "A model can compare or round such a draw, or add a normal one to the reward"
        )

    # Equality has probability 0.
    __le__, __ge__ = __lt__, __gt__
    __radd__, __rmul__, __trunc__ = __add__, __mul__, __int__
    __float__ = __eq__ = __hash__ = __repr__ = __format__ = refuse
    __pow__ = __rpow__ = __mod__ = __rtruediv__ = refuse
    __class__ = float  # type: ignore[assignment]
