"""What the user's code finds, during discovery, in place of generators, the clock and the outside world."""

import builtins
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from rltorch.envs.gym.discovery import generators
from rltorch.envs.gym.discovery.branches import Branches
from rltorch.envs.gym.discovery.continuous import Continuous
from rltorch.envs.gym.discovery.inert import Count, Inert, Seed, is_inert, is_number
from rltorch.envs.gym.discovery.signals import Doubt

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
SEEDED = -1  # Gymnasium's `np_random_seed` for a generator that was handed in


def tripwire(reason: str) -> Inert:
    """A value that may be passed around, but that ends discovery if anything depends on it."""
    return Inert(partial(Doubt, reason))


def foreign(name: str) -> Inert:
    return tripwire(f"it uses {name}, whose state cannot be copied or watched. Keep the state in plain attributes")


class Substitutes:
    def __init__(self, branches: Branches) -> None:
        self.branches = branches
        self.generator = generators.Generator(branches)
        self.legacy = generators.RandomState(branches)
        self.python = generators.PythonRandom(branches)
        clock = tripwire("it depends on the clock. Count steps instead")

        # A generator that is made with a seed of the environment's own is real, and gives the same numbers each time.
        makers = {
            real: partial(_new_generator, real, stand_in)
            for real, stand_in in [
                (random.Random, self.python),
                (np.random.default_rng, self.generator),
                (np.random.RandomState, self.legacy),
            ]
        }
        self._by_id: dict[int, Any] = {id(real): maker for real, maker in makers.items()}
        self._by_id[id(seeding.np_random)] = partial(_new_generator, seeding.np_random, (self.generator, SEEDED))
        for name in ("time", "perf_counter", "monotonic", "process_time", "time_ns", "sleep"):
            self._by_id[id(getattr(time, name))] = lambda *args: clock
        self._by_id[id(np.random.seed)] = self.legacy.seed
        self._by_id[id(np.random.Generator)] = np.random.Generator  # for `isinstance`: nothing can be given to it
        self._by_id[id(sys)] = SimpleNamespace(maxsize=sys.maxsize, float_info=sys.float_info)
        for name in ("load", "loadtxt", "genfromtxt", "fromfile", "memmap"):
            self._by_id[id(getattr(np, name))] = foreign(f"np.{name}")
        for module in (random, time, np.random, np):
            self._by_id[id(module)] = self._module(module)

    def of(self, value: Any) -> Any:
        """The substitute for a generator, a clock or one of their modules. Any other value is its own."""
        if id(value) in self._by_id:
            return self._by_id[id(value)]
        if isinstance(value, GENERATORS):
            return self._stand_in(value)
        if callable(value) and isinstance(owner := getattr(value, "__self__", None), GENERATORS):
            return getattr(self._stand_in(owner), value.__name__)
        return value

    def cached(self, function: Callable[..., Any], label: str) -> Callable[..., Any]:
        """For `functools.cache`: a cache of discovery's own, which may not hide a random draw."""

        def checked(*args: Any, **kwargs: Any) -> Any:
            before = self.branches.draws
            result = function(*args, **kwargs)
            if self.branches.draws != before:
                raise Doubt(f"{label} keeps a random draw in its cache. Draw it in reset, or from a fixed seed")
            return result

        return cache(checked)

    def _stand_in(self, generator: Any) -> Any:
        if type(generator) not in (*GENERATORS, random.SystemRandom):
            return foreign(f"a {type(generator).__name__}")
        if isinstance(generator, random.Random):
            return self.python
        return self.generator if isinstance(generator, np.random.Generator) else self.legacy

    def _module(self, module: ModuleType) -> ModuleType:
        twin = ModuleType(module.__name__)
        for name, value in vars(module).items():
            substitute = self.of(value)
            if substitute is value and module is not np and id(value) not in self._by_id and callable(value):
                substitute = foreign(f"{module.__name__}.{name}")
            setattr(twin, name, substitute)
        return twin

    @contextmanager
    def installed(self, namespaces: set[int], imported: Callable[[ModuleType], Any]) -> Iterator[None]:
        """Gymnasium's seeding, and imports inside the functions of `namespaces`, get substitutes in this thread."""
        thread, real_import, real_seeding = threading.get_ident(), builtins.__import__, seeding.np_random

        def np_random(seed: Any = None) -> Any:
            return (self.of(real_seeding) if threading.get_ident() == thread else real_seeding)(seed)

        def import_(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
            module = real_import(name, globals, *args, **kwargs)
            return imported(module) if id(globals) in namespaces and threading.get_ident() == thread else module

        vars(seeding)["np_random"], vars(builtins)["__import__"] = np_random, import_
        try:
            yield
        finally:
            vars(seeding)["np_random"], vars(builtins)["__import__"] = real_seeding, real_import


def _new_generator(real: Any, stand_in: Any, seed: Any = None) -> Any:
    return real(seed) if generators.is_fixed(seed) else stand_in


def _lenient_function(real: Callable[..., Any]) -> Callable[..., Any]:
    def lenient(*args: Any, **kwargs: Any) -> Any:
        for arg in args:
            if type(arg) is Inert and all(is_number(other) or is_inert(other) for other in args):
                return arg
        return real(*args, **kwargs)

    return lenient


def _lenient_type(real: type) -> type:
    class Lenient(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            kind = type(args[0]) if len(args) == 1 else None
            if kind is Inert or (kind, real) in ((Continuous, float), (Count, int), (Seed, int)):
                return args[0]
            return args[0].derived() if kind is Count else real(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __eq__(cls, other: Any) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

    return Lenient(real.__name__, (real,), {"dtype": np.dtype(real)})


# Python insists that `len` and `float` give real numbers. These pass an inert value on instead, so that
# `info = {"steps": len(self.history)}` is still bookkeeping.
BUILTINS: dict[str, Any] = {
    **{real.__name__: _lenient_function(real) for real in (len, max, min, sum, sorted)},
    **{name: foreign(f"{name}()") for name in ("open", "input", "eval", "exec", "globals", "__import__")},
    "print": lambda *args, **kwargs: None,
}
TYPES = {real.__name__: _lenient_type(real) for real in (int, float, list, tuple, dict)}
