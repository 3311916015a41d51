"""Finding everything that an environment's code can reach: attributes, globals, class attributes and closures."""

import dis
import functools
import logging
import operator
import threading
import types
from collections import Counter, defaultdict, deque, namedtuple
from collections.abc import Callable, Collection, Hashable, Iterable
from enum import Enum
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rltorch.envs.gym.discovery import kinds
from rltorch.envs.gym.discovery.places import MISSING, Holder, Slot, size_of
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.discovery.substitutes import BUILTINS, GENERATORS, SEEDED, TYPES, Substitutes, foreign
from rltorch.envs.gym.wrapping import layers

MAX_ITEMS = 3_000_000
HARMLESS = (EnvSpec, logging.Logger, type(threading.Lock()), type(threading.RLock()))
FIELD = type(vars(namedtuple("Pair", "first"))["first"])
STATELESS = (np.dtype, slice, types.GenericAlias, types.UnionType, types.MemberDescriptorType, FIELD)
DEFAULTS = ("__defaults__", "__kwdefaults__")
CACHED = type(functools.cache(len))


class Survey:
    """Changes nothing. It lists the `edits` that put substitutes in place, and leaves out whatever is in `skip`."""

    def __init__(self, env: Any, substitutes: Substitutes, skip: Collection[int] = ()) -> None:
        self.substitutes = substitutes
        self.skip = skip
        self.origins = kinds.Origins([type(layer) for layer in layers(env)])
        self.holders: list[Holder] = []
        self.slots: list[Slot] = []
        self.containers: dict[int, Any] = {}
        # By id, all else that a snapshot may refer to: objects, classes, functions and generators.
        self.fixed: dict[int, Any] = {
            id(each): each for each in (MISSING, substitutes.generator, substitutes.legacy, substitutes.python)
        }
        self.generators: list[Any] = []
        self.edits: list[Callable[[], None]] = []
        self.namespaces: dict[int, Holder] = {}  # the globals of own modules
        self.values: defaultdict[str, list[Hashable]] = defaultdict(list)  # by label: all there is to know of each
        self.items = 0

        self._waiting: deque[Slot] = deque()
        self._names: dict[int, Hashable] = {}
        self._ordinals: Counter[str] = Counter()
        self._begin(Slot(Holder(None, ""), ""))
        self._visit(env)
        while self._waiting:
            self._read(self._waiting.popleft())
        for namespace in self.namespaces.values():
            self._shadow_builtins(namespace)

    def imported(self, module: types.ModuleType) -> Any:
        """What an `import` inside a function gives."""
        substitute = self.substitutes.of(module)
        if substitute is module and id(module) not in self.fixed and self.origins.of_module(module.__name__) != "pure":
            return foreign(f"the module {module.__name__}")
        return substitute

    def _begin(self, slot: Slot) -> None:
        self._slot = slot
        self._record: list[Any] = []
        self._met: dict[int, int] = {}

    def _read(self, slot: Slot) -> None:
        self._begin(slot)
        value = slot.holder.get(slot.name)
        substitute = self._visit(value)
        if substitute is not value:
            self.edits.append(functools.partial(slot.holder.put, slot.name, substitute))
        self.slots.append(slot)
        self.values[slot.label].append(tuple(self._record))

    def _visit(self, value: Any) -> Any:
        """Record a value and all that is in it. Gives what should take its place, which is mostly itself."""
        kind = type(value)
        if kind in kinds.ATOMS:
            self._record += (kind, value)
        elif id(value) in self.skip:
            self._record.append(id(value))
        elif kind in kinds.CONTAINERS:
            self._container(value)
        elif kind is frozenset or (isinstance(value, tuple) and not getattr(value, "__dict__", None)):
            return self._immutable(value)
        else:
            substitute = self._object(value)
            self.fixed[id(substitute)] = substitute
            return substitute
        return value

    def _visit_all(self, items: Collection[Any]) -> list[Any] | None:
        """Their substitutes, if any has one."""
        self.items += len(items)
        if self.items > MAX_ITEMS:
            raise Doubt(f"{self._slot.label} holds too much to watch for changes: the limit is {MAX_ITEMS:,} items")
        self._record.append(len(items))
        found = tuple(map(type, items))
        if kinds.ATOMS.issuperset(found):
            self._record += (found, tuple(items))
            return None
        substitutes = list(map(self._visit, items))
        return None if all(map(operator.is_, substitutes, items)) else substitutes

    def _container(self, value: Any) -> None:
        if id(value) in self._met:
            self._record.append(self._met[id(value)])
            return
        self._met[id(value)] = len(self._met)
        self._record.append(type(value))
        self._slot.containers.append(value)
        self.containers[id(value)] = value
        if isinstance(value, dict):
            self._visit_each([*value, getattr(value, "default_factory", None)])
            self._substitute_items(value, list(value), self._visit_all(value.values()))
        elif isinstance(value, list | deque):
            self._record.append(getattr(value, "maxlen", None))
            self._substitute_items(value, range(len(value)), self._visit_all(value))
        elif isinstance(value, np.ndarray):
            self._array(value)
        else:
            self._visit_each(value)

    def _array(self, value: np.ndarray) -> None:
        self._record += (value.dtype, value.shape)
        if value.dtype.hasobject:
            self._visit_each(value.ravel().tolist())
        else:
            self.items += size_of(value)
            self._record.append(value.tobytes())
        if type(value.base) is np.ndarray:
            self._visit(value.base)

    def _substitute_items(self, container: Any, keys: Iterable[Any], substitutes: list[Any] | None) -> None:
        for key, substitute in zip(keys, substitutes or (), strict=False):
            self.edits.append(functools.partial(operator.setitem, container, key, substitute))

    def _visit_each(self, items: Collection[Any]) -> None:
        """For items that cannot be replaced where they are."""
        if self._visit_all(items):
            raise Doubt(f"{self._slot.label} holds a generator or an outside object. Give it an attribute of its own")

    def _immutable(self, value: Any) -> Any:
        self._visit(type(value))
        substitutes = self._visit_all(value)
        if substitutes is None:
            return value
        return frozenset(substitutes) if type(value) is frozenset else tuple.__new__(type(value), substitutes)

    def _object(self, value: Any) -> Any:
        substitute = self.substitutes.of(value)
        if substitute is not value:
            self._record.append(type(value) if isinstance(value, GENERATORS) else getattr(value, "__name__", ""))
            self._note_generator(getattr(value, "__self__", value))
            return substitute
        match value:
            case type():
                return self._class(value)
            case types.ModuleType():
                return self._module(value)
            case types.FunctionType():
                return self._function(value)
            case types.MethodType():
                return self._wrapper(value, [value.__func__, value.__self__])
            case staticmethod() | classmethod():
                return self._wrapper(value, [value.__func__])
            case property():
                return self._wrapper(value, [value.fget, value.fset])
            case functools.partial():
                self._record.append(tuple(value.keywords))
                return self._wrapper(value, [value.func, *value.args, *value.keywords.values()])
            case Enum():
                self._record.append(value.name)
                return self._wrapper(value, [type(value), value.value])
        if type(value) is CACHED:
            return self.substitutes.cached(self._visit(value.__wrapped__), self._slot.label)
        return self._instance(value)

    def _note_generator(self, value: Any) -> None:
        if isinstance(value, GENERATORS):
            self.generators.append(value)

    def _wrapper(self, value: Any, parts: list[Any]) -> Any:
        self._record.append(type(value).__name__)
        return foreign(self._slot.label) if self._visit_all(parts) else value

    def _is_new(self, value: Any, name: str) -> bool:
        """Record something that has attributes, by a name that is the same in an equal environment."""
        new = id(value) not in self._names
        if new:
            self._ordinals[name] += 1
            self._names[id(value)] = name, self._ordinals[name]
        self._record.append(self._names[id(value)])
        return new

    def _hold(self, holder: Holder, names: Iterable[str]) -> None:
        self.holders.append(holder)
        self._waiting += [Slot(holder, name) for name in names]

    def _class(self, kind: type) -> Any:
        origin = "pure" if kind is MISSING else self.origins.of_class(kind)
        if origin != "own":
            self._record.append(kind)
            return kind if origin == "pure" else foreign(f"{kind.__module__}.{kind.__name__}")
        if self._is_new(kind, kind.__name__):
            names = [name for name, value in vars(kind).items() if not _is_machinery(kind, name, value)]
            self._hold(Holder(kind, kind.__name__), names)
            self._visit_each(kind.__bases__)
        return kind

    def _module(self, module: types.ModuleType) -> Any:
        self._record.append(module.__name__)
        origin = self.origins.of_module(module.__name__)
        if origin == "own":
            self._globals(vars(module), [name for name in vars(module) if not name.startswith("__")])
        return foreign(f"the module {module.__name__}") if origin == "foreign" else module

    def _globals(self, table: dict[str, Any], names: Iterable[str]) -> None:
        if id(table) in self.skip:
            return
        if id(table) not in self.namespaces:
            self.namespaces[id(table)] = Holder(table, table.get("__name__", "globals").rpartition(".")[2], [], table)
            self.holders.append(self.namespaces[id(table)])
        holder = self.namespaces[id(table)]
        assert holder.names is not None
        new = [name for name in names if name not in holder.names]
        holder.names += new
        self._waiting += [Slot(holder, name) for name in new]

    def _function(self, function: types.FunctionType) -> Any:
        origin = self.origins.of_module(function.__globals__.get("__name__", ""))
        if origin == "foreign":
            return foreign(f"{function.__module__}.{function.__name__}")
        self._record.append(function.__code__)
        name = function.__qualname__.replace("<locals>.", "")
        if not self._is_new(function, name):
            return function
        if origin == "pure" and hasattr(function, "registry"):  # `singledispatch`, whose cache is its own affair
            self._visit_each(function.registry.values())
            return function
        if origin == "own":
            self._globals(function.__globals__, _global_names(function.__code__))
            defaults = [kind for kind in DEFAULTS if getattr(function, kind)]
            if defaults:
                self._hold(Holder(function, name, defaults), defaults)
            self._hold(Holder(function, name, table=vars(function)), vars(function))
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self.skip and self._is_new(cell, variable) and variable != "__class__":
                self._hold(Holder(cell, f"{variable} in {name}", ["cell_contents"]), ["cell_contents"])
        return function

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        origin = self.origins.of_class(kind)
        if isinstance(value, HARMLESS) or kind is object:
            self._record.append(kind)
        elif origin == "pure" and _is_stateless(value):
            self._record.append(repr(value))
        elif origin == "foreign" or not kinds.is_transparent(kind):
            self._record.append(kind)
            return foreign(f"{self._slot.label}, a {kind.__name__}")
        elif self._is_new(value, kind.__name__):
            self._visit(kind)
            if hasattr(value, "__dict__"):
                self._attributes(value)
            if declared := kinds.slots_of(kind):
                self._hold(Holder(value, kind.__name__, declared), declared)
        return value

    def _attributes(self, value: Any) -> None:
        holder = Holder(value, type(value).__name__, table=vars(value))
        seeded = {}
        if isinstance(value, gymnasium.Env | gymnasium.Space) and not isinstance(value, gymnasium.Wrapper):
            seeded = {"_np_random": self.substitutes.generator, "_np_random_seed": SEEDED}
            self._note_generator(vars(value).get("_np_random"))
        self.edits += [functools.partial(holder.put, *item) for item in seeded.items()]
        self._hold(holder, [name for name in vars(value) if name not in seeded])

    def _shadow_builtins(self, namespace: Holder) -> None:
        assert namespace.names is not None
        # Code that calls `type` could tell a lenient `int` from the real one.
        shadows = BUILTINS if "type" in namespace.names else BUILTINS | TYPES
        for name in namespace.names:
            if name in shadows and namespace.get(name) is MISSING:
                self.edits.append(functools.partial(namespace.put, name, shadows[name]))


def _is_machinery(kind: type, name: str, value: Any) -> bool:
    """Whether Python put an attribute in a class, as it does `__dict__`. Special methods are the user's."""
    if isinstance(value, types.FunctionType | staticmethod):
        return False
    mark = "_" if issubclass(kind, Enum) else "__"
    return name == "_abc_impl" or (name.startswith(mark) and name.endswith(mark))


def _is_stateless(value: Any) -> bool:
    """For an object of a pure library: whether it is a function or the like."""
    if isinstance(value, STATELESS) or type(value).__module__ in ("typing", "typing_extensions", "__future__"):
        return True
    bound_to = getattr(value, "__self__", None)
    if isinstance(bound_to, types.ModuleType):
        return bound_to.__name__.partition(".")[0] in kinds.PURE and "random" not in bound_to.__name__
    return callable(value) and not kinds.is_transparent(type(value)) and isinstance(bound_to, type | None)


@functools.lru_cache(4096)
def _global_names(code: types.CodeType) -> tuple[str, ...]:
    names = [op.argval for op in dis.get_instructions(code) if op.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _global_names(constant)
    return tuple(dict.fromkeys(names))
