"""The places where state can be kept: watching them for change, and putting them back as they were."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import is_
from typing import Any

import numpy as np


class MISSING:
    """The value of an attribute that is not set."""


@dataclass(eq=False)
class Holder:
    """Whatever has named attributes: an object, a class, a module's globals, or a cell of a closure.

    `names` lists those to look at; with none, it is all in `vars(thing)`, including any that appear.
    """

    thing: Any
    owner: str  # the name of its class, module or function
    names: list[str] | None = None
    table: dict[str, Any] | None = None  # where the attributes are, if in a dict that can be written

    def get(self, name: str) -> Any:
        if self.table is not None:
            return self.table.get(name, MISSING)
        if self.names is None:
            return vars(self.thing).get(name, MISSING)
        try:
            return object.__getattribute__(self.thing, name)
        except (AttributeError, ValueError):  # the second is from an empty cell
            return MISSING

    def put(self, name: str, value: Any) -> None:
        if self.table is not None and value is MISSING:
            self.table.pop(name, None)
        elif self.table is not None:
            self.table[name] = value
        else:
            base: Any = type if isinstance(self.thing, type) else object  # past any `__setattr__` of its own
            if value is not MISSING:
                base.__setattr__(self.thing, name, value)
            else:
                with suppress(AttributeError):
                    base.__delattr__(self.thing, name)

    def contents(self) -> dict[str, Any]:
        return {name: self.get(name) for name in (vars(self.thing) if self.names is None else self.names)}

    def differences(self, earlier: dict[str, Any]) -> list[str]:
        """The attributes that are no longer the very objects that they were."""
        return [name for name in earlier | self.contents() if self.get(name) is not earlier.get(name, MISSING)]

    def __iter__(self) -> Iterator[Any]:
        if self.names is None:
            return iter(vars(self.thing).values())
        return map(self.get if self.table is None else self.table.get, self.names)


@dataclass(eq=False)
class Slot:
    """One attribute. Those of one name in objects of one class share a label, and so a role."""

    holder: Holder
    name: str
    containers: list[Any] = field(default_factory=list)  # the lists, dicts, sets and arrays in its value

    @property
    def label(self) -> str:
        return self.holder.owner if self.name == "cell_contents" else f"{self.holder.owner}.{self.name}"


class Watch:
    """Tells quickly whether any of some holders and containers has changed."""

    def __init__(self, things: Iterable[Any]) -> None:
        self.views: list[Iterable[Any]] = []
        self.buffers: list[Any] = []
        for thing in things:
            if isinstance(thing, Holder):
                self.views.append(thing if thing.names is not None else vars(thing.thing).values())
            elif isinstance(thing, np.ndarray | bytearray):
                self.buffers.append(thing)  # of an array of objects, the bytes are their addresses
            else:
                self.views += [thing, thing.values() if isinstance(thing, dict) else (), (MISSING,)]
        self.items = list(chain.from_iterable(self.views))
        self.bytes = list(map(_bytes, self.buffers))

    def intact(self) -> bool:
        items = list(chain.from_iterable(self.views))
        if len(items) != len(self.items) or not all(map(is_, items, self.items)):
            return False
        return not self.buffers or list(map(_bytes, self.buffers)) == self.bytes


def _bytes(buffer: Any) -> bytes:
    return bytes(buffer) if isinstance(buffer, bytearray) else buffer.tobytes()


def size_of(container: Any) -> int:
    """The work of watching it, in items."""
    return container.nbytes // 200 + 4 if isinstance(container, np.ndarray) else len(container) + 2


class Backup:
    """The contents of holders, containers and generators, to be put back in place."""

    def __init__(self, holders: Iterable[Holder], containers: Iterable[Any], generators: Iterable[Any] = ()) -> None:
        self.rewinds = [_rewind(each) for each in generators if not isinstance(each, random.SystemRandom)]
        self.attributes = {holder: holder.contents() for holder in holders}
        self.copies = {id(each): (each, each.copy(), Watch([each])) for each in containers}

    def altered(self, container: Any) -> bool:
        return not self.copies[id(container)][2].intact()

    def restore(self) -> None:
        for holder, earlier in self.attributes.items():
            for name in holder.differences(earlier):
                holder.put(name, earlier.get(name, MISSING))
        for container, earlier, watch in self.copies.values():
            if not watch.intact():
                _refill(container, earlier)
        for rewind in self.rewinds:
            rewind()


def _rewind(generator: Any) -> Callable[[], None]:
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)


def _refill(container: Any, earlier: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = earlier
        return
    container.clear()
    if isinstance(container, list | deque | bytearray):
        container.extend(earlier)
    else:
        container.update(earlier)
