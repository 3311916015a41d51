"""Reading `P[state][action] = [(probability, next_state, reward, terminated), ...]`."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rltorch.errors import UserError
from rltorch.exact.outcomes import Outcomes

FORM = (
    "P[state][action] must be a list of (probability, next_state, reward, terminated), "
    "with numbers, strings or tuples as states and actions."
)
DIGITS = re.compile(r"0|[1-9][0-9]*")

Names = int | Sequence[Hashable] | None  # how many there are, or each one's name


def read(P: Any, states: Names, actions: Names) -> tuple[Outcomes, Names, Names]:
    """The outcomes, and the names that their numbers stand for."""
    try:
        rows = [
            (state, action, to, p, reward, done)
            for state, row in _items(P)
            for action, outcomes in _items(row)
            for p, to, reward, done in outcomes
        ]
        state, action, to, *amounts = ([row[column] for row in rows] for column in range(6))
        state_keys = dict.fromkeys([*(key for key, _ in _items(P)), *to])
        action_keys = dict.fromkeys(action)
        probability, reward, terminated = np.array(amounts, dtype=np.float64)
    except (TypeError, ValueError):
        raise UserError(FORM) from None
    state_numbers, states = _numbering(list(state_keys), states, "state")
    action_numbers, actions = _numbering(list(action_keys), actions, "action")
    _check_order(terminated)
    numbered = (
        np.fromiter(map(numbers.__getitem__, column), np.float64)
        for column, numbers in ((state, state_numbers), (action, action_numbers), (to, state_numbers))
    )
    return Outcomes._make([*numbered, probability, reward, terminated]), states, actions


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _check_order(terminated: np.ndarray) -> None:
    if len(wrong := terminated[(terminated != 0) & (terminated != 1)]):
        raise UserError(f"{FORM} Here terminated is {wrong[0]:g}, and not True or False: check the order.")


def _numbering(keys: list[Any], given: Names, noun: str) -> tuple[dict[Any, int], Names]:
    """Each key's number. Keys that are numbers from 0 keep them, and others count in order of appearance."""
    counted = isinstance(given, int | np.integer)
    listed = {} if given is None or counted else {name: number for number, name in enumerate(given)}  # type: ignore[arg-type]
    if listed and all(key in listed for key in keys):
        return listed, given
    if all(map(_is_number, keys)):
        numbers = {key: int(key) for key in keys}
        if not all(isinstance(key, str) for key in keys):  # JSON turns a dict's keys into text, but not its values
            return numbers, given
        if max(numbers.values(), default=0) < len(keys):
            return numbers, sorted(keys, key=int) if given is None else given
    if listed:
        stray = next(key for key in keys if key not in listed)
        raise UserError(f"P has the {noun} {stray!r}, which {noun}s= does not list. Add it, or leave {noun}s= out.")
    if counted and given != len(keys):
        raise UserError(f"P names {len(keys)} {noun}s, and not {noun}s={given}. Leave {noun}s= out.")
    return {key: number for number, key in enumerate(keys)}, keys


def _is_number(key: Any) -> bool:
    if isinstance(key, str):
        return bool(DIGITS.fullmatch(key))
    return isinstance(key, int | Real) and not key < 0 and key % 1 == 0
