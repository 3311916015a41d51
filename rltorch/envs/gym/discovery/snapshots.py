"""The changing part of an environment as one hashable value, and back.

Equal states freeze to equal snapshots, whatever their history. A list that two attributes share is
shared again when it thaws. A frozen value is a tuple: the function that thaws it, and its arguments.
"""

import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

import numpy as np

from rltorch.envs.gym.discovery import kinds
from rltorch.envs.gym.discovery.continuous import Continuous
from rltorch.envs.gym.discovery.inert import Inert, is_inert
from rltorch.envs.gym.discovery.places import MISSING
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.discovery.substitutes import GENERATORS

Frozen = tuple[Any, ...]
Snapshot = tuple[Frozen, ...]  # one for each attribute
Masks = Callable[[str], Inert | None]  # from a label to the inert value that stands for it, if any


class Freezer:
    """`fixed` holds, by id, the objects that are no part of a snapshot and that it only refers to."""

    def __init__(self, fixed: dict[int, Any]) -> None:
        self.fixed = fixed
        self._masks_used: dict[int, Inert] = {}  # an inert value cannot be hashed, so a snapshot holds its id

    def freeze(self, labels: Iterable[str], values: Iterable[Any], masks: Masks, objects: bool = False) -> Snapshot:
        """With `objects`, a mask may stand for a whole object, and not only for data."""
        self._masks = masks
        self._objects = objects
        self._numbers: dict[int, int] = {}  # of the mutable objects met, by id
        self._masked: list[tuple[Inert, Any]] = []
        snapshot = tuple(map(self._attribute, labels, values))
        for mask, value in self._masked:
            if self._is_shared(value):  # an update of it would have changed something else
                mask.refuse()
            mask.note(holds_objects=not self._is_private(value))
        return snapshot

    def thaw(self, snapshot: Snapshot) -> list[Any]:
        self._made: list[Any] = []
        return self._thaw_all(snapshot)

    def _attribute(self, label: str, value: Any) -> Frozen:
        mask = self._masks(label)
        if mask is None or not self._can_mask(value):
            self._label = label
            return self._freeze(value)
        if type(value) not in kinds.ATOMS and type(value) is not Continuous and not is_inert(value):
            self._masked.append((mask, value))
        self._masks_used[id(mask)] = mask
        return Freezer._mask, id(mask)

    def _can_mask(self, value: Any) -> bool:
        """Not what code might test with `is`."""
        kind = type(value)
        if kind in kinds.ATOMS:
            return value is not None and kind not in (bool, np.bool_)
        data = kind in kinds.CONTAINERS or kind in (tuple, Continuous)
        if is_inert(value):
            return True
        whole = self._objects and not data and kinds.is_transparent(kind) and not isinstance(value, Enum)
        return (data or whole) and id(value) not in self.fixed

    def _is_shared(self, value: Any) -> bool:
        base = value.base if type(value) is np.ndarray else None
        return id(value) in self._numbers or id(value) in self.fixed or (base is not None and self._is_shared(base))

    def _is_private(self, value: Any) -> bool:
        """Whether it holds only numbers and text, in containers that nothing else holds."""
        kind = type(value)
        if kind in kinds.ATOMS or is_inert(value):
            return value is not None
        if kind not in kinds.CONTAINERS | {tuple} or self._is_shared(value):
            return False
        if kind is np.ndarray:
            return not value.dtype.hasobject
        return all(map(self._is_private, value.values() if kind in kinds.MAPPINGS else value))

    def _freeze(self, value: Any) -> Frozen:
        kind = type(value)
        if kind in kinds.ATOMS:
            return Freezer._atom, value, kind  # 1, 1.0 and True are equal, but need not act alike
        if kind is tuple:
            return Freezer._tuple, kind, self._freeze_all(value)
        if id(value) in self.fixed:
            return Freezer._reference, id(value)
        if id(value) in self._numbers:
            return Freezer._again, self._numbers[id(value)]
        if kind is np.ndarray:
            return self._freeze_array(value)
        if kind in kinds.CONTAINERS:
            return self._freeze_container(value)
        if is_inert(value):
            value.refuse()
        if isinstance(value, type | Enum | np.dtype | np.ufunc):
            return Freezer._atom, value, kind
        if kind is frozenset or isinstance(value, tuple):
            return Freezer._tuple, kind, self._freeze_all(value)
        if kind is types.MethodType:
            return Freezer._method, self._freeze_all([value.__func__, value.__self__])
        if (id(kind) in self.fixed or kind is types.SimpleNamespace) and kinds.is_transparent(kind):
            return self._freeze_object(value)
        raise Doubt(_complaint(self._label, value))

    def _freeze_all(self, items: Any) -> Frozen:
        found = tuple(map(type, items))
        if kinds.ATOMS.issuperset(found):
            return Freezer._atoms, tuple(items), found
        return Freezer._items, tuple(map(self._freeze, items))

    def _freeze_container(self, value: Any) -> Frozen:
        self._numbers[id(value)] = len(self._numbers)
        kind = type(value)
        if kind in kinds.MAPPINGS:
            factory = getattr(value, "default_factory", None)
            return Freezer._mapping, kind, factory, self._freeze_all(value), self._freeze_all(value.values())
        if kind is set:  # in an order that does not depend on its history
            return Freezer._set, self._freeze_all(sorted(value, key=hash))
        return Freezer._sequence, kind, getattr(value, "maxlen", None), self._freeze_all(value)

    def _freeze_array(self, value: np.ndarray) -> Frozen:
        base = value.base
        if type(base) is np.ndarray and not value.dtype.hasobject:  # a write to a view must still reach its base
            if not base.flags.forc:
                raise Doubt(f"{self._label} is a view of another array. Store a copy")
            frozen_base = self._freeze(base)
            self._numbers[id(value)] = len(self._numbers)
            offset = value.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            return Freezer._view, frozen_base, value.shape, value.dtype, offset, value.strides
        self._numbers[id(value)] = len(self._numbers)
        if value.dtype.hasobject:
            return Freezer._object_array, value.shape, self._freeze_all(value.ravel().tolist())
        order: Any = "F" if value.flags.fnc else "C"
        return Freezer._array, value.shape, value.dtype, value.tobytes(order), order

    def _freeze_object(self, value: Any) -> Frozen:
        self._numbers[id(value)] = len(self._numbers)
        kind = type(value)
        declared = {name: getattr(value, name, MISSING) for name in kinds.slots_of(kind)}
        attributes = {name: item for name, item in declared.items() if item is not MISSING}
        attributes |= getattr(value, "__dict__", {})
        labels = [f"{kind.__name__}.{name}" for name in attributes]
        return Freezer._object, kind, tuple(attributes), tuple(map(self._attribute, labels, attributes.values()))

    # Thawing makes the mutable objects in the order in which freezing numbered them.

    def _thaw(self, frozen: Frozen) -> Any:
        return frozen[0](self, *frozen[1:])

    def _thaw_all(self, items: Iterable[Frozen]) -> list[Any]:
        return [frozen[0](self, *frozen[1:]) for frozen in items]

    def _new(self, value: Any) -> Any:
        self._made.append(value)
        return value

    def _atom(self, value: Any, kind: type) -> Any:
        return value

    def _reference(self, key: int) -> Any:
        return self.fixed[key]

    def _mask(self, key: int) -> Inert:
        return self._masks_used[key]

    def _again(self, number: int) -> Any:
        return self._made[number]

    def _tuple(self, kind: Any, items: Frozen) -> Any:
        return (frozenset if kind is frozenset else tuple).__new__(kind, self._thaw(items))

    def _method(self, parts: Frozen) -> Any:
        return types.MethodType(*self._thaw(parts))

    def _sequence(self, kind: type, maxlen: int | None, items: Frozen) -> Any:
        value = self._new(deque(maxlen=maxlen) if kind is deque else kind())
        value.extend(self._thaw(items))
        return value

    def _set(self, items: Frozen) -> Any:
        value = self._new(set())
        value.update(self._thaw(items))
        return value

    def _mapping(self, kind: type, factory: Any, keys: Frozen, items: Frozen) -> Any:
        value = self._new(defaultdict(factory) if kind is defaultdict else kind())
        for key, item in zip(self._thaw(keys), self._thaw(items), strict=True):
            value[key] = item
        return value

    def _array(self, shape: Any, dtype: Any, data: bytes, order: Any) -> Any:
        return self._new(np.ndarray(shape, dtype, data, order=order).copy(order))

    def _view(self, base: Frozen, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
        return self._new(np.ndarray(shape, dtype, self._thaw(base), offset, strides))

    def _object_array(self, shape: Any, items: Frozen) -> Any:
        value = self._new(np.empty(shape, object))
        for index, item in zip(np.ndindex(shape), self._thaw(items), strict=True):
            value[index] = item
        return value

    def _object(self, kind: Any, names: tuple[str, ...], items: Snapshot) -> Any:
        value = self._new(kind() if kind is types.SimpleNamespace else object.__new__(kind))
        for name, item in zip(names, self._thaw_all(items), strict=True):
            object.__setattr__(value, name, item)
        return value

    _atoms = _atom
    _items = _thaw_all


def _complaint(label: str, value: Any) -> str:
    if type(value) is Continuous:
        return f"{label} keeps a continuous random number, which has endless outcomes. Round it, or draw from a list"
    if isinstance(value, GENERATORS):
        return f"it gives {label} a seed of its own, after which draws are not random. Seed only with reset's argument"
    return f"{label} holds a {type(value).__name__}, which cannot be copied. Keep the state in plain attributes"
