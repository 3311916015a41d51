"""Resetting and stepping the user's environment from a snapshot, and seeing that nothing else changes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rltorch.envs.gym.discovery.continuous import Continuous
from rltorch.envs.gym.discovery.inert import Ages, Count, Inert, Seed, is_inert
from rltorch.envs.gym.discovery.instances import Variation, complaint
from rltorch.envs.gym.discovery.places import MISSING, Backup, Holder, Slot, Watch, size_of
from rltorch.envs.gym.discovery.signals import Carried, Changed, Doubt, Matters, Pinned, Signal
from rltorch.envs.gym.discovery.snapshots import Freezer, Snapshot
from rltorch.envs.gym.discovery.survey import DEFAULTS, Survey
from rltorch.envs.gym.instance import Instance, Mask
from rltorch.envs.problem import Problem

WATCHED = 1_000  # items that are looked at after every call. The others take turns, at a like cost


class Role(Enum):
    """What an attribute that changes is taken for. It moves down this list as each guess is proved wrong."""

    BOOKKEEPING = auto()
    COUNTER = auto()
    STATE = auto()


@dataclass
class Roles:
    of: dict[str, Role] = field(default_factory=dict)  # by label; the rest are constants
    slots: dict[tuple[Holder, str], Slot] = field(default_factory=dict)  # with those that appear only later
    shared: set[str] = field(default_factory=set)  # labels whose changes all instances would see

    def demote(self, label: str) -> None:
        """The attribute does more than was guessed."""
        if label in self.shared:
            raise Doubt(f"{label} changes, and all instances share it. Keep it on self, and set it in reset")
        role = self.of.get(label, Role.BOOKKEEPING)
        if role is Role.STATE:
            raise Doubt(f"{label} is kept somewhere else too, as in a cache")
        alone = sum(slot.label == label for slot in self.slots.values()) == 1
        self.of[label] = Role.COUNTER if role is Role.BOOKKEEPING and alone else Role.STATE


class Arrival(NamedTuple):
    """Where a reset or a step left the environment."""

    snapshot: Snapshot
    mask: bytes | None
    observation: int
    reward: float = 0.0
    noise: float = 0.0
    terminated: bool = False
    truncated: bool = False


class Sandbox:
    """Holds for one guess at the roles. Between calls, the attributes that change are taken off their holders."""

    def __init__(self, env: Any, problem: Problem, survey: Survey, variation: Variation, roles: Roles) -> None:
        self.roles = roles
        self.shared = variation.shared
        self.singular = variation.singular
        self.noiseless = _Noiseless(env)
        self.real = Instance(self.noiseless, problem)
        changing = [slot for slot in roles.slots.values() if slot.label in roles.of]
        self.counters = [slot for slot in changing if roles.of[slot.label] is Role.COUNTER]
        self.variables = [slot for slot in changing if slot not in self.counters]
        self.labels = [slot.label for slot in self.variables]
        self.starts: dict[Slot, int] = {}  # of each counter
        self.strides: dict[Slot, int] = {}
        self.carried: set[str] = set()  # labels of what reaches from one episode into the next
        self._inert: dict[str, Inert] = {}
        self._stale: dict[str, Inert] = {}

        self.constants = {slot: self._constants_of(slot) for slot in roles.slots.values()}
        containers = {id(each): each for held in self.constants.values() for each in held}
        self.freezer = Freezer(survey.fixed | containers)
        self.first_counts = [slot.holder.get(slot.name) for slot in self.counters]
        self.fresh = self.freezer.freeze(self.labels, self._take(self.variables), self._inert_mask)
        self._take(self.counters)
        self.backup = Backup(survey.holders, containers.values())
        self._watch(survey.holders, containers.values())

    def _constants_of(self, slot: Slot) -> list[Any]:
        if slot.label not in self.roles.of:
            return slot.containers
        # A list that all instances share must stay one list, even in an attribute that changes.
        return [each for each in slot.containers if id(each) in self.shared and slot.label not in self.roles.shared]

    def _watch(self, holders: list[Holder], containers: Iterable[Any]) -> None:
        # An instance's own attributes are the likeliest to change, then the small containers.
        things = sorted([*holders, *containers], key=lambda each: (not self._is_own_holder(each), _size(each)))
        sizes = np.cumsum([_size(each) for each in things])
        always = int(np.searchsorted(sizes, WATCHED))
        self.watch, self.wider_watch = Watch(things[:always]), Watch(things[always:])
        self.turn = 1 + int(sizes[-1]) // (WATCHED // 4)
        self.calls = 0

    def _is_own_holder(self, thing: Any) -> bool:
        return isinstance(thing, Holder) and id(thing.thing) not in self.shared

    def first_reset(self) -> Arrival:
        """That of a new instance, which is given a seed."""
        return self._reset(self.fresh, self.first_counts, Seed())

    def later_reset(self, leftovers: Snapshot) -> Arrival:
        return self._reset(leftovers, [Inert(partial(Matters, slot.label)) for slot in self.counters], None)

    def leftovers(self, snapshot: Snapshot) -> Snapshot:
        """The part of a state that `reset` is known to look at. Reading any other part raises `Carried`."""
        return self.freezer.freeze(self.labels, self.freezer.thaw(snapshot), self._stale_mask, objects=True)

    def _reset(self, snapshot: Snapshot, counts: list[Any], seed: Any) -> Arrival:
        (observation, mask), values, counts = self._call(snapshot, counts, self.real.reset, seed)
        for slot, count in zip(self.counters, counts, strict=True):
            if type(count) is not int or self.starts.setdefault(slot, count) != count:
                raise Matters(slot.label)
        if seed is not None and self.singular:  # no tripwire can stand for these beyond the first reset
            renewed = {label for label, value in zip(self.labels, values, strict=True) if not is_inert(value)}
            if not self.singular <= renewed:
                raise Doubt(complaint(min(self.singular - renewed)))
        return Arrival(self._freeze(values), _as_bytes(mask), observation)

    def step(self, snapshot: Snapshot, action: int, age: int, ages: Ages | None) -> Arrival:
        """With `ages`, the counters only say which side of a limit they are on, and may raise `Pinned`."""
        counts: list[Any] = [self.starts[slot] + age * self.strides.get(slot, 0) for slot in self.counters]
        if ages and counts:
            if len(self.strides) < len(counts):
                raise Pinned
            counts = [Count(self.starts[slot], self.strides[slot], ages) for slot in self.counters]
        self.real.info = {}
        outputs, values, counts = self._call(snapshot, counts, self.real.step, action)
        observation, mask, reward, terminated, truncated = outputs
        if not terminated:
            for slot, count in zip(self.counters, counts, strict=True):
                self._check_count(slot, count, age, pinned=ages is None)
        noise = self.noiseless.noise
        return Arrival(self._freeze(values), _as_bytes(mask), observation, reward, noise, terminated, truncated)

    def _check_count(self, slot: Slot, count: Any, age: int, pinned: bool) -> None:
        """It must have moved on by its stride, which the first step shows."""
        start = self.starts[slot]
        if pinned and type(count) is not int:
            raise Matters(slot.label)
        if pinned:
            stride = self.strides.setdefault(slot, count - start)
            if stride == 0 or count != start + (age + 1) * stride:
                raise Matters(slot.label)
        elif type(count) is not Count or not count.reads(start + self.strides[slot], self.strides[slot]):
            raise Pinned

    def _call(self, snapshot: Snapshot, counts: list[Any], method: Callable[[Any], Any], argument: Any) -> Any:
        """What the method returns, and what the variables and the counters are after it."""
        Signal.raised.clear()
        for slot, value in zip(self.variables, self.freezer.thaw(snapshot), strict=True):
            slot.holder.put(slot.name, value)
        for slot, value in zip(self.counters, counts, strict=True):
            slot.holder.put(slot.name, value)
        try:
            outputs = method(argument)
        finally:  # a signal or a change explains any error that came after it, and so takes its place
            values, counts = self._take(self.variables), self._take(self.counters)
            self.calls += 1
            if not self.watch.intact() or self.calls % self.turn == 0:
                self.check_constants()
            if Signal.raised:
                raise Signal.raised[0]
        return outputs, values, counts

    def _take(self, slots: list[Slot]) -> list[Any]:
        values = []
        for slot in slots:
            values.append(slot.holder.get(slot.name))
            slot.holder.put(slot.name, MISSING)
        return values

    def check_constants(self) -> None:
        """Raise `Changed` if any is not one, after giving it a role."""
        if self.watch.intact() and self.wider_watch.intact():
            return
        for holder, earlier in self.backup.attributes.items():
            for name in holder.differences(earlier):
                self._promote(self.roles.slots.setdefault((holder, name), Slot(holder, name)), holder.thing)
        for slot, containers in self.constants.items():
            for container in filter(self.backup.altered, containers):
                self._promote(slot, container)
        raise Changed

    def _promote(self, slot: Slot, altered: Any) -> None:
        if id(altered) in self.shared:
            self.roles.shared.add(slot.label)
        role = self.roles.of.setdefault(slot.label, Role.BOOKKEEPING)
        is_default = slot.name in DEFAULTS  # which Python does not let an inert value replace
        if slot.label in self.roles.shared and (role is not Role.BOOKKEEPING or is_default):
            self.roles.demote(slot.label)

    def _freeze(self, values: list[Any]) -> Snapshot:
        return self.freezer.freeze(self.labels, values, self._inert_mask)

    def _inert_mask(self, label: str) -> Inert | None:
        if self.roles.of.get(label, Role.BOOKKEEPING) is not Role.BOOKKEEPING:
            return None
        if label not in self._inert:
            self._inert[label] = Inert(partial(Matters, label))
        return self._inert[label]

    def _stale_mask(self, label: str) -> Inert | None:
        bookkeeping = self._inert_mask(label)
        if is_inert(bookkeeping) or label in self.carried:
            return bookkeeping
        if label not in self._stale:
            self._stale[label] = Inert(partial(Carried, label))
        return self._stale[label]


class _Noiseless:
    """An environment whose rewards have their Gaussian noise set apart."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.reset = lambda **arguments: env.reset(**arguments)
        self.noise = 0.0  # the standard deviation in the latest reward

    def step(self, action: Any) -> Any:
        outputs = self.env.step(action)
        self.noise = 0.0
        if type(outputs) is not tuple or len(outputs) != 5 or type(reward := outputs[1]) is not Continuous:
            return outputs
        if not reward.variate.is_noise:
            reward.refuse()
        self.noise = abs(reward.scale)
        return outputs[0], reward.shift, *outputs[2:]


def _size(thing: Any) -> int:
    return len(list(thing)) if isinstance(thing, Holder) else size_of(thing)


def _as_bytes(mask: Mask) -> bytes | None:
    return None if mask is None else mask.tobytes()
