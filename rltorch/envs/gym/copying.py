"""Copying an environment that holds things which `copy.deepcopy` refuses."""

import copy
import gc
import io
from collections.abc import Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

from rltorch.envs.gym.wrapping import layers
from rltorch.errors import UserError

# Windows, locks and connections are no part of the dynamics, so copies share them.
SHARED_PACKAGES = {"pygame", "pyglet", "matplotlib", "tkinter", "_tkinter", "_thread", "threading", "socket", "logging"}


def duplicate(env: Any) -> Any:
    """An independent copy of an environment as it is now, wrappers and generators included."""
    try:
        return _copy_attributes(env)
    except (TypeError, ValueError, copy.Error):
        pass
    try:
        return copy.deepcopy(env)  # a class that holds a simulator may know how to rebuild it
    except (TypeError, ValueError, copy.Error) as error:
        raise UserError(
            f"Cannot copy {type(env.unwrapped).__name__}: {error}. Pass a function that makes the environment."
        ) from None


def _copy_attributes(env: Any) -> Any:
    """Goes round the layers' own pickling, which for many of Gymnasium's starts afresh and loses the state."""
    twins = {id(layer): object.__new__(type(layer)) for layer in layers(env)}
    memo = dict(twins)
    for part in _parts(env):
        if _is_file(part):
            memo[id(part)] = _Borrowed(part)
        elif _is_shared(part):
            memo[id(part)] = part
        elif isinstance(part, FunctionType) and part.__closure__:
            memo[id(part)] = _rebound(part, twins)
    for layer in layers(env):
        vars(twins[id(layer)]).update(copy.deepcopy(vars(layer), memo))
    return twins[id(env)]


def _parts(env: Any) -> Iterator[Any]:
    """Every object that a deep copy would meet."""
    seen, waiting = set(), [env]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, int | float | str | type):
            continue
        seen.add(id(part))
        yield part
        if not (isinstance(part, FunctionType) or _is_file(part) or _is_shared(part)):
            waiting += gc.get_referents(part)


def _is_file(part: Any) -> bool:
    return isinstance(part, io.TextIOWrapper | io.BufferedWriter | io.BufferedReader | io.BufferedRandom | io.FileIO)


def _is_shared(part: Any) -> bool:
    if isinstance(part, ModuleType | _Borrowed):
        return True
    # pygame's rectangles and vectors hold positions, and can be copied.
    geometry = type(part).__name__ in ("Rect", "FRect", "Vector2", "Vector3")
    return type(part).__module__.partition(".")[0] in SHARED_PACKAGES and not geometry


def _rebound(function: FunctionType, twins: dict[int, Any]) -> FunctionType:
    """A closure over the environment, such as `lambda: self.position`, as one over its copy."""
    cells = []
    for cell in function.__closure__ or ():
        held = [twins[id(content)] for content in gc.get_referents(cell) if id(content) in twins]
        cells.append(CellType(*held) if held else cell)
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, tuple(cells))
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


class _Borrowed:
    """An open file of the original's, which a copy may use but not close."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)

    def close(self) -> None:
        pass
