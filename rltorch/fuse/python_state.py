"""The state that a step can keep outside tensors: in variables, attributes, containers and generators.

A fused step runs no Python, so it would drop every change to these. The search is bounded, nearest first.
"""

import contextlib
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.fuse.unsupported import LIBRARIES, PACKAGE, Unsupported

MOST_OBJECTS = 2000
MOST_ITEMS = 100  # that are looked at in one list, tuple or dict
MOST_BYTES = 2**20  # of an array
PLAIN = (bool, int, float, complex, str, bytes, np.generic, type(None), itertools.count)


class PythonState:
    """A snapshot of what can be reached from a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.values: dict[str, tuple[Any, str]] = {}  # by path, each with the place of the nearest user's code
        self.undo: list[Callable[[], Any]] = []
        generators = {"random": random, "numpy.random": np.random, "torch.default_generator": torch.default_generator}
        queue = deque([*((name, value, "") for name, value in generators.items()), ("step", function, "")])
        seen: dict[int, Any] = {}
        while queue and len(seen) < MOST_OBJECTS:
            path, value, place = queue.popleft()
            if isinstance(value, PLAIN):
                self.values[path] = repr(value), place
            elif id(value) not in seen:
                seen[id(value)] = value
                place = _place(value) or place
                self.values[path] = self._summary(value), place
                queue.extend((f"{path}/{name}", part, place) for name, part in self._parts(value))

    def check_unchanged(self) -> None:
        now = PythonState(self.function).values
        for path, (before, place) in self.values.items():
            if path in now and now[path][0] != before:
                name = [part for part in path.split("/") if part and not part.isdigit()][-1]
                users = next((place for _, place in now.values() if place), "")
                raise Unsupported(f"state that is kept in Python: each call changes `{name}`", place or users)

    def restore(self) -> None:
        for undo in self.undo:
            undo()

    def _summary(self, value: Any) -> Any:
        """What an object holds, other than its parts."""
        if value is random or type(value) is random.Random:
            return self._kept(value.getstate(), value.setstate)
        if value is np.random or isinstance(value, np.random.RandomState):
            state = self._kept(value.get_state(legacy=False), value.set_state)
            return {key: np.asarray(part).tobytes() for key, part in state["state"].items()}, state["gauss"]
        if isinstance(value, np.random.Generator):
            return repr(self._kept(value.bit_generator.state, partial(setattr, value.bit_generator, "state")))
        if isinstance(value, torch.Generator):
            return self._kept(value.get_state(), value.set_state).numpy().tobytes()
        if isinstance(value, np.ndarray) and value.flags.writeable and value.nbytes <= MOST_BYTES:
            return self._kept(value.copy(), partial(np.copyto, value)).tobytes()
        if isinstance(value, Tensor):
            return repr(value.item()) if value.numel() == 1 and value.device.type == "cpu" else None
        if isinstance(value, list | deque | set | dict):
            return len(self._kept(value.copy(), partial(_refill, value)))
        return None

    def _kept(self, state: Any, put_back: Callable[[Any], Any]) -> Any:
        self.undo.append(partial(put_back, state))
        return state

    def _parts(self, value: Any) -> Iterator[tuple[Any, Any]]:
        if isinstance(value, dict):
            items = itertools.islice(value.items(), MOST_ITEMS)
            yield from ((key if isinstance(key, str) else k, part) for k, (key, part) in enumerate(items))
        elif isinstance(value, list | tuple | deque):
            yield from enumerate(itertools.islice(value, MOST_ITEMS))
        elif isinstance(value, MethodType):
            yield from [("self", value.__self__), (value.__name__, value.__func__)]
        elif isinstance(value, partial):
            yield from enumerate([value.func, value.args, value.keywords])
        elif isinstance(value, CellType):
            with contextlib.suppress(ValueError):  # it is empty
                yield "", self._kept(value.cell_contents, partial(setattr, value, "cell_contents"))
        elif isinstance(value, FunctionType):
            yield from zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            if _is_users(value):
                yield from enumerate([value.__defaults__, value.__kwdefaults__, vars(value)])
                for name in sorted(names_in(value.__code__) & value.__globals__.keys()):
                    yield name, self._kept(value.__globals__[name], partial(value.__globals__.__setitem__, name))
        elif isinstance(value, type):
            if _is_users(value):
                yield from enumerate(value.__bases__)
                for name, part in vars(value).items():
                    if name == "__call__" or not name.startswith("__"):
                        yield name, self._kept(part, partial(_reset, value, name))
        elif isinstance(value, SimpleNamespace) or _library(type(value)) not in LIBRARIES:
            yield from enumerate([getattr(value, "__dict__", None), type(value)])


def _library(value: Any) -> str:
    return (value.__module__ or "").partition(".")[0]


def _is_users(value: Any) -> bool:
    return _library(value) not in LIBRARIES and _library(value) != PACKAGE


def _place(value: Any) -> str:
    """Where a user's function is defined; for a user's object, its last method."""
    candidates = [value] if isinstance(value, FunctionType) else vars(type(value)).values()
    codes = [f.__code__ for f in candidates if isinstance(f, FunctionType) and _is_users(f)]
    codes = [code for code in codes if not code.co_filename.startswith("<string")]  # a dataclass's own methods
    return f"{codes[-1].co_filename}, line {codes[-1].co_firstlineno}" if codes else ""


def names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _refill(container: Any, contents: Any) -> None:
    pairs = zip(*(c.values() if isinstance(c, dict) else c for c in (container, contents)), strict=False)
    if len(container) != len(contents) or any(now is not before for now, before in pairs):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(contents)


def _reset(cls: type, name: str, value: Any) -> None:
    if vars(cls).get(name) is not value:
        setattr(cls, name, value)
