"""Values that prove what an attribute is not used for, by raising a signal if it is."""

import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from rltorch.envs.gym.discovery.signals import Doubt, Pinned, Signal

NUMPY_SUMMARIES = {"append", "around", "clip", "copy", "max", "mean", "min", "round", "std", "sum"}
LOOKUP_ERRORS = {"KeyError", "IndexError", "LookupError", "Exception"}


def is_number(value: Any) -> bool:
    """Asks the type, since `isinstance` counts as reading an inert value."""
    return type(value) in (int, float) or issubclass(type(value), Real | np.bool_)


def is_inert(value: Any) -> bool:
    return issubclass(type(value), Inert)


class Inert:
    """Takes the place of bookkeeping, such as a running total or a history.

    It absorbs updates, and whatever is computed from it is inert too. Anything that would let it
    steer the dynamics raises its signal. Python cannot trap `x is None`, so it never stands for None.
    """

    _signal: Callable[[], Signal]
    _indexed: bool
    _holds_objects: bool

    def __init__(self, signal: Callable[[], Signal]) -> None:
        vars(self).update(_signal=signal, _indexed=False, _holds_objects=False)

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._signal()

    def note(self, **facts: bool) -> None:
        """An item that is taken out is inert too, which is sound only if it could not be None, or shared."""
        vars(self).update({f"_{fact}": True for fact, holds in facts.items() if holds})
        if self._indexed and self._holds_objects:
            self.refuse()

    def derived(self) -> "Inert":
        """The result of a computation on it."""
        return self

    def _absorb(self, *args: Any, **kwargs: Any) -> Any:
        return self.derived()

    def _combine(self, other: Any) -> Any:
        if type(other) in (list, tuple, dict):
            self._store(*(other.values() if type(other) is dict else other))
        return self.derived()

    def _store(self, *items: Any) -> None:
        self.note(holds_objects=not _is_plain(items))

    def extend(self, items: Any) -> None:
        if not is_inert(items):
            self._store(*items)

    def __getitem__(self, key: Any) -> Any:
        if LOOKUP_ERRORS.intersection(sys._getframe(1).f_code.co_names):  # the caller may be asking whether it is there
            self.refuse()
        self.note(indexed=True)
        return self

    def get(self, key: Any, default: Any = None) -> Any:
        self.note(indexed=True, holds_objects=not is_number(default))
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.refuse() if method == "at" or "out" in kwargs else self.derived()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.derived() if function.__name__ in NUMPY_SUMMARIES and "out" not in kwargs else self.refuse()

    append = appendleft = add = __setitem__ = _store
    clear = copy = fill = sum = mean = item = tolist = __deepcopy__ = __copy__ = _absorb
    __neg__ = __pos__ = __abs__ = __round__ = __floor__ = __ceil__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _absorb
    __add__ = __radd__ = __or__ = __ror__ = _combine
    __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __and__ = __rand__ = __xor__ = __rxor__ = _absorb
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __invert__ = __matmul__ = __rmatmul__ = _absorb

    __bool__ = __int__ = __float__ = __complex__ = __index__ = __trunc__ = __divmod__ = __rdivmod__ = refuse
    __hash__ = __str__ = __repr__ = __format__ = __reduce_ex__ = __array__ = refuse
    __len__ = __iter__ = __reversed__ = __next__ = __contains__ = __delitem__ = __call__ = refuse
    __getattr__ = __setattr__ = __delattr__ = __enter__ = __exit__ = refuse
    __class__ = property(refuse)


def _is_plain(value: Any) -> bool:
    """Whether it is made of numbers and text alone, as the items of a log are."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return is_number(value) or is_inert(value) or type(value) is str


class Seed(Inert):
    """The first `reset` gets this. It may seed a generator, and do nothing else."""

    def __init__(self) -> None:
        super().__init__(partial(Doubt, "it reads reset's seed, so that instances may differ. Only seed with it"))

    def __bool__(self) -> Any:
        return True

    def __eq__(self, other: Any) -> Any:
        return False if other is None else self

    def __ne__(self, other: Any) -> Any:
        return True if other is None else self

    __hash__ = Inert.refuse
    __class__ = int


class Ages:
    """The ages of an episode at which a step would have gone just as it did at `now`."""

    def __init__(self, now: int) -> None:
        self.now = now
        self.first = 0
        self.last = math.inf

    def divide(self, age: int) -> None:
        """The step goes one way before `age`, and another from then on."""
        if age <= self.now:
            self.first = max(self.first, age)
        else:
            self.last = min(self.last, age - 1)


class Count(Inert):
    """A step counter: `start + stride * age`. Comparing it with a limit gives the answer, and narrows `ages`."""

    _start: int
    _stride: int
    _ages: Ages

    def __init__(self, start: int, stride: int, ages: Ages) -> None:
        super().__init__(Pinned)
        vars(self).update(_start=start, _stride=stride, _ages=ages)

    def reads(self, start: int, stride: int) -> bool:
        return bool(self._start == start and self._stride == stride)

    def derived(self) -> Inert:
        return Inert(Pinned)

    def __add__(self, other: Any) -> Any:
        return Count(self._start + other, self._stride, self._ages) if type(other) is int else Inert(Pinned)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return Count(-self._start, -self._stride, self._ages) + other

    def _compare(self, holds: Callable[[Any, Any], Any], limit: Any) -> Any:
        if not is_number(limit):
            return Inert(Pinned)

        def answer(age: int) -> Any:
            return holds(self._start + self._stride * age, limit)

        if math.isfinite(limit):
            crossing = math.floor((float(limit) - self._start) / self._stride)
            for age in (crossing, crossing + 1):
                if answer(age - 1) != answer(age):
                    self._ages.divide(age)
        return answer(self._ages.now)

    def __lt__(self, limit: Any) -> Any:
        return self._compare(operator.lt, limit)

    def __le__(self, limit: Any) -> Any:
        return self._compare(operator.le, limit)

    def __gt__(self, limit: Any) -> Any:
        return self._compare(operator.gt, limit)

    def __ge__(self, limit: Any) -> Any:
        return self._compare(operator.ge, limit)

    def __eq__(self, limit: Any) -> Any:
        return self._compare(operator.eq, limit)

    def __ne__(self, limit: Any) -> Any:
        return self._compare(operator.ne, limit)

    def __bool__(self) -> Any:
        return self != 0

    def __radd__(self, other: Any) -> Any:
        return self + other

    __hash__ = Inert.refuse
