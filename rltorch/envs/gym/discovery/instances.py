"""What new instances of an environment share, and in what they differ."""

import random
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from gymnasium import wrappers

from rltorch.envs.gym.discovery.substitutes import Substitutes
from rltorch.envs.gym.discovery.survey import Survey
from rltorch.envs.gym.wrapping import OBSERVERS, is_intact, layers

FEW, SOME, MANY = 12, 48, 200  # instances to compare: if making one seems not to draw, if it may, and if it does
ITEMS = 100_000  # in all of them


class Variation(NamedTuple):
    shared: set[int]  # the ids of the holders and containers that all instances have in common
    differing: set[str]  # the labels of attributes that differ
    singular: set[str]  # those of them that are more than a number or a text


def unwrap(env: Any) -> Any:
    """Take off the wrappers that only look on, and the outer time limits, which `Problem` knows of."""
    while is_intact(env, (*OBSERVERS, wrappers.TimeLimit)):
        env = env.env
    for layer in layers(env):
        while is_intact(vars(layer).get("env"), OBSERVERS):
            layer.env = layer.env.env
    return env


def generator_states() -> Any:
    """Equal at two moments if nothing drew from `random` or `np.random` in between."""
    state: Any = np.random.get_state()  # noqa: NPY002
    return random.getstate(), state[1].tobytes(), state[2:]


def compare(env: Any, survey: Survey, make: Callable[[], Any], substitutes: Substitutes) -> Variation:
    before = generator_states()
    with closing(make()) as made:
        drew = generator_states() != before
        second = Survey(unwrap(made), substitutes)
    shared = _places(survey) & _places(second)
    first = Survey(env, substitutes, shared)
    variation = Variation(shared, set(), set())
    _note_differences(first, Survey(unwrap(made), substitutes, shared), variation)
    wanted = MANY if drew else SOME if survey.generators else FEW
    affordable = 1 + ITEMS // (first.items + 10 * len(first.slots) + 1)
    for _ in range(min(wanted, affordable)):
        with closing(make()) as made:
            _note_differences(first, Survey(unwrap(made), substitutes, shared), variation)
    return variation


def complaint(label: str) -> str:
    return f"{label} differs from one instance to the next. Draw it in reset, or from a fixed seed"


def _places(survey: Survey) -> set[int]:
    return {id(holder.thing) for holder in survey.holders} | survey.containers.keys()


def _note_differences(first: Survey, other: Survey, variation: Variation) -> None:
    for label in first.values.keys() | other.values.keys():
        if first.values.get(label) != other.values.get(label):
            variation.differing.add(label)
            records: list[Any] = [*first.values.get(label, [(None,)]), *other.values.get(label, [(None,)])]
            if any(record[0] not in (int, float, str) for record in records):
                variation.singular.add(label)
