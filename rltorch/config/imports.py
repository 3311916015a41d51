"""Finding the user's own code by name."""

import importlib
import inspect
import os
import sys
from functools import partial
from numbers import Real
from typing import Any

from rltorch.errors import UserError


def load(module: str, attribute: str | None, key: str) -> Any:
    """Import a module, from the working directory too, and fetch one of its attributes."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    if not all(part.isidentifier() for part in module.split(".")):
        raise UserError(f"{key} must begin with a module's name, such as my_file for my_file.py, not {module!r}.")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise UserError(
            f"{key}: there is no module {module}. Put {module}.py in the working directory, or install it."
        ) from None
    if attribute is not None and not callable(getattr(found, attribute, None)):
        raise UserError(f"{key}: {found.__name__} ({found.__file__}) has no function or class {attribute}.")
    return found if attribute is None else getattr(found, attribute)


def name_of(thing: Any) -> str:
    """How results refer to a function or class that was passed from Python."""
    if isinstance(thing, str):
        return thing
    return f"{getattr(thing, '__module__', 'python')}.{getattr(thing, '__name__', type(thing).__name__)}"


def bound_values(thing: Any) -> list[Any]:
    """The plain values that a function carries with it, as `size` in `lambda: Maze(size)`."""
    values: list[Any] = []
    if isinstance(thing, partial):
        values = [*thing.args, *thing.keywords.values()]
    elif inspect.isfunction(thing):
        found = inspect.getclosurevars(thing)
        values = [*(thing.__defaults__ or ()), *(v for _, v in sorted({**found.globals, **found.nonlocals}.items()))]
    return [value for value in values if isinstance(value, Real | str)]
