"""Reading a model's arrays, dense or sparse, as pymdptoolbox and QuantEcon hold them."""

from collections.abc import Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rltorch.errors import UserError
from rltorch.exact.outcomes import Outcomes


class Array(NamedTuple):
    shape: tuple[int, ...]
    rows: Any  # a dense or sparse matrix, with every axis but the last laid end to end

    def dense(self) -> np.ndarray:
        return np.reshape(self.rows.toarray() if sparse.issparse(self.rows) else self.rows, self.shape)


class Pairs(NamedTuple):
    """The form that all others reduce to: a row for each pair of a state and an action."""

    state: np.ndarray  # [pairs]
    action: np.ndarray  # [pairs]
    transitions: Any  # [pairs, states]
    rewards: Any  # that, or [pairs]

    @property
    def n_states(self) -> int:
        return int(self.transitions.shape[1])


def from_product(transitions: Any, rewards: Any, action_first: bool | None) -> Pairs:
    """From arrays with an axis for states and another for actions."""
    p, r = _array(transitions, "transitions"), _array(rewards, "rewards")
    action_first = _is_action_first(p.shape, action_first)
    first, second = np.divmod(np.arange(p.shape[0] * p.shape[1]), p.shape[1])
    state, action = (second, first) if action_first else (first, second)
    states, actions = p.shape[2], p.shape[0 if action_first else 1]
    if r.shape == p.shape:
        paid = r.rows
    elif r.shape == (states,):
        paid = r.dense()[state]
    elif r.shape == (states, actions):
        paid = r.dense()[state, action]
    elif r.shape == (actions, states) and action_first:
        paid = r.dense()[action, state]
    else:
        raise UserError(
            f"rewards has shape {list(r.shape)}. With {states} states and {actions} actions it must be "
            f"{[states]}, {[states, actions]}, or {list(p.shape)} like transitions."
        )
    return Pairs(state, action, p.rows, paid)


def from_indices(transitions: Any, rewards: Any, s_indices: Any, a_indices: Any) -> Pairs:
    """From arrays with a row for each legal pair."""
    p, r = _array(transitions, "transitions"), _array(rewards, "rewards")
    state, action = np.asarray(s_indices), np.asarray(a_indices)
    if len(p.shape) != 2 or {state.shape, action.shape, r.shape} != {p.shape[:1]}:
        raise UserError(
            f"transitions has shape {list(p.shape)}, rewards {list(r.shape)}, s_indices {list(state.shape)} and "
            f"a_indices {list(action.shape)}. The first must be [pairs, states], and the others [pairs]."
        )
    indices = np.stack([state, action])
    if indices.dtype.kind not in "iu" or indices.min() < 0 or state.max() >= p.shape[1]:
        raise UserError(f"s_indices and a_indices must be whole numbers from 0, with states below {p.shape[1]}.")
    distinct, counts = np.unique(indices, axis=1, return_counts=True)
    if counts.max() > 1:
        twice = distinct[:, counts.argmax()]
        raise UserError(f"s_indices and a_indices list state {twice[0]}, action {twice[1]} twice. Remove one.")
    return Pairs(state, action, p.rows, r.dense())


def outcomes(pairs: Pairs, terminal: Any, terminal_pays: bool | None, names: Any) -> Outcomes:
    entries = sparse.csr_array(pairs.transitions).tocoo()
    entries.sum_duplicates()
    entries.eliminate_zeros()
    if not entries.nnz:
        raise UserError("transitions holds only zeros. Give each legal action probabilities that sum to 1.")
    row, to, probability = entries.row, entries.col, entries.data
    reward = pairs.rewards[row] if pairs.rewards.ndim == 1 else pairs.rewards[row, to]
    if terminal is None:
        if terminal_pays is not None:
            raise UserError("terminal_pays has no effect without terminal. List the terminal states, or remove it.")
        ends = np.zeros(pairs.n_states, dtype=bool)
    else:
        ends = _flags(terminal, pairs.n_states, names)

    # A terminal state's rows are often left empty. They may still hold a reward, which a step in place keeps in view.
    if pairs.rewards.ndim == 1:
        empty = ~np.isin(pairs.state, pairs.state[row])
        idle = np.flatnonzero(ends[pairs.state] & empty & (pairs.rewards != 0))
        row, to = np.append(row, idle), np.append(to, pairs.state[idle])
        probability, reward = np.append(probability, np.ones(len(idle))), np.append(reward, pairs.rewards[idle])

    legal = ~np.isin(row, row[reward == -np.inf])
    columns = (pairs.state[row], pairs.action[row], to, probability, reward, ends[to])
    found = Outcomes._make(column[legal] for column in columns)
    if terminal is not None:
        return _settled(found, ends, terminal_pays)
    # A state with no legal action is no resting place, but a dead end, which `MDP` refuses.
    return found._replace(terminated=found.at_rest() & np.isin(found.next_state, found.state))


def _settled(found: Outcomes, ends: np.ndarray, terminal_pays: bool | None) -> Outcomes:
    """Deal with the rewards on the terminal states' own rows."""
    own = ends[found.state]
    if terminal_pays:
        has_last_step = np.isin(found.next_state, found.state[own])
        return found._replace(
            next_state=np.where(own, found.state, found.next_state),
            terminated=own | (found.terminated & ~has_last_step),
        )
    if terminal_pays is not None:
        return found._replace(reward=np.where(own, 0.0, found.reward))
    if len(paying := np.flatnonzero(own & (found.reward != 0))):
        raise UserError(
            f"State {found.state[paying[0]]} is terminal, yet its own row pays {found.reward[paying[0]]:g}. "
            "If the episode ends on entering it, and that is never paid, give terminal_pays=False. "
            "If it is paid once, by a last step there, give terminal_pays=True."
        )
    return found


def _array(given: Any, name: str) -> Array:
    """From nested lists, an array, a sparse matrix, or a list of sparse matrices."""
    try:
        if sparse.issparse(given):
            return Array(given.shape, sparse.csr_array(given.reshape(-1, given.shape[-1]), dtype=np.float64))
        if isinstance(given, np.ndarray) and given.dtype == object:
            given = given.tolist()
        if isinstance(given, list | tuple) and any(map(sparse.issparse, given)):
            matrices = [sparse.csr_array(matrix, dtype=np.float64) for matrix in given]
            (shape,) = {matrix.shape for matrix in matrices}
            return Array((len(given), *shape), sparse.csr_array(sparse.vstack(matrices)))
        dense = np.asarray(given, dtype=np.float64)
        return Array(dense.shape, dense.reshape(-1, dense.shape[-1]))
    except (TypeError, ValueError, IndexError):
        raise UserError(f"{name} must be an array of numbers, with rows of equal length.") from None


def _is_action_first(shape: tuple[int, ...], given: bool | None) -> bool:
    readings = {False: "[state, action, next_state]", True: "[action, state, next_state]"}
    fitting = [first for first in readings if len(shape) == 3 and shape[int(first)] == shape[2]]
    if not fitting:
        raise UserError(
            f"transitions has shape {list(shape)}. It must be {' or '.join(readings.values())}, "
            "or [pair, next_state] with s_indices and a_indices."
        )
    if given is not None and given not in fitting:
        raise UserError(f"action_first={given} does not fit transitions of shape {list(shape)}. Leave it out.")
    if given is None and len(fitting) == 2 and shape[2] > 1:
        raise UserError(
            f"With {shape[2]} states and {shape[2]} actions, transitions could be read two ways. Give "
            f"action_first=False for {readings[False]}, as in QuantEcon, or True for {readings[True]}, "
            "as in pymdptoolbox."
        )
    return fitting[0] if given is None else bool(given)


def _flags(terminal: Any, states: int, names: Any) -> np.ndarray:
    """[states]: from a state, a list of them, or a flag for each."""
    numbers = {} if isinstance(names, int | np.integer | None) else {name: k for k, name in enumerate(names)}
    given = terminal.tolist() if hasattr(terminal, "tolist") else terminal
    one_name = isinstance(given, tuple) and given in numbers
    given = list(given) if isinstance(given, list | tuple | range | Set) and not one_name else [given]
    given = [each.item() if isinstance(each, np.generic) else each for each in given]
    if len(given) == states and all(each in (0, 1) for each in given):
        if any(type(each) is not int for each in given) or len(set(given)) < states:
            return np.array(given, dtype=bool)
        if states == 2:
            raise UserError(f"terminal={given} could be states or flags. Give True or False for each state.")
    chosen = [each if isinstance(each, list) else numbers.get(each, each) for each in given]
    if wrong := [state for state in chosen if type(state) is not int or not -states <= state < states]:
        raise UserError(f"terminal holds {wrong[0]!r}. It must list states, or give a flag for each of the {states}.")
    return np.isin(np.arange(states), np.mod(chosen, states))
