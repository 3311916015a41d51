"""A finite Markov decision process, as a sparse list of outcomes."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.errors import UserError

MAX_CELLS = 50_000_000  # states x actions
TOLERANCE = 1e-5  # on a sum of probabilities


class MDP:
    """Each outcome says: taking `action` in `state` leads, with `probability`, to `next_state`,
    pays `reward`, and ends the episode if `terminated`. A pair with no outcomes is illegal.

    `start` is a state, or a probability for each state. `noise` is the standard deviation of
    Gaussian noise on each outcome's reward. `seen_as` maps each state to the one that a learner
    takes it for, where some look alike.
    """

    def __init__(
        self,
        state: Any,
        action: Any,
        next_state: Any,
        probability: Any,
        reward: Any,
        terminated: Any,
        *,
        start: Any = 0,
        time_limit: int | None = None,
        states: int | Sequence[str] | None = None,
        actions: int | Sequence[str] | None = None,
        noise: Any = 0.0,
        seen_as: Tensor | None = None,
    ) -> None:
        given = (state, action, next_state, probability, reward, terminated, noise)
        try:
            columns = np.broadcast_arrays(*(np.asarray(column, dtype=np.float64) for column in given))
        except (TypeError, ValueError) as error:
            raise UserError(f"An MDP's outcomes must be numbers, in columns of one length: {error}") from None
        numbers = np.stack(columns[:3])
        if not numbers.size or numbers.ndim != 2 or not ((numbers >= 0) & (numbers % 1 == 0)).all():
            raise UserError("An MDP needs at least one outcome, with states and actions numbered from 0.")
        self.n_states, self.state_names = _count(states, int(numbers[[0, 2]].max()), "state")
        self.n_actions, self.action_names = _count(actions, int(numbers[1].max()), "action")
        check_size(self.n_states, self.n_actions)
        if time_limit is not None and not (isinstance(time_limit, int | np.integer) and time_limit > 0):
            raise UserError(f"time_limit={time_limit} is not valid: it must be a whole number above 0.")
        self.time_limit, self.seen_as = time_limit and int(time_limit), seen_as

        # All [outcomes], sorted by pair.
        pair = (numbers[0] * self.n_actions + numbers[1]).astype(np.int64)
        sums = self._check_outcomes(pair, columns[3], columns[4] + columns[6])
        keep = np.flatnonzero(columns[3] > 0)
        keep = keep[np.argsort(pair[keep], kind="stable")]
        self.pair = torch.from_numpy(pair[keep])  # state * n_actions + action
        self.next_state = torch.from_numpy(columns[2][keep]).long()
        self.probability = torch.from_numpy(columns[3][keep] / sums[pair[keep]])
        self.reward = torch.from_numpy(columns[4][keep])
        self.terminated = torch.from_numpy(columns[5][keep] != 0)
        self.noise = torch.from_numpy(columns[6][keep])

        self.legal = torch.from_numpy(sums > 0).view(self.n_states, self.n_actions)
        self.start = self._distribution(start)  # [states]
        self._check_dead_ends()

    @classmethod
    def from_dict(cls, P: Mapping[int, Mapping[int, Sequence[Any]]], **options: Any) -> "MDP":
        """From Gymnasium's form: `P[state][action] = [(probability, next_state, reward, terminated), ...]`."""
        try:
            rows = [
                (s, a, to, p, r, done) for s, row in _items(P) for a, outs in _items(row) for p, to, r, done in outs
            ]
            columns = np.array(rows, dtype=np.float64).reshape(-1, 6).T
        except (TypeError, ValueError):
            raise UserError(
                "P[state][action] must be a list of (probability, next_state, reward, terminated), all numbers."
            ) from None
        return cls(*columns, **options)

    @classmethod
    def from_arrays(cls, transitions: Any, rewards: Any, terminal: Any = None, **options: Any) -> "MDP":
        """From `transitions[state, action, next_state]`, and rewards of that shape or `[state, action]`.

        Entering a `terminal` state ends the episode. Give states, or a flag for each state. By default
        they are the states that nothing leaves and that pay nothing.
        """
        try:
            p, r = np.asarray(transitions, dtype=np.float64), np.asarray(rewards, dtype=np.float64)
        except (TypeError, ValueError):
            raise UserError("transitions and rewards must be arrays of numbers, with rows of equal length.") from None
        if p.ndim != 3 or p.shape[0] != p.shape[2] or r.shape not in (p.shape, p.shape[:2]):
            raise UserError(
                f"transitions has shape {list(p.shape)} and rewards {list(r.shape)}. They must be "
                "[states, actions, states], and that or [states, actions]."
            )
        s, a, to = p.nonzero()
        reward = r[s, a, to] if r.ndim == 3 else r[s, a]
        if terminal is None:
            ends = np.isin(to, s) & ~np.isin(to, s[(to != s) | (reward != 0)])
        else:
            ends = _flags(terminal, len(p), options.get("states"))[to]
        return cls(s, a, to, p[s, a, to], reward, ends, **{"states": p.shape[0], "actions": p.shape[1], **options})

    @cached_property
    def acts(self) -> Tensor:
        """[states]: where an agent can act. The rest are walls, goals and the like."""
        only_ends = torch.zeros(self.n_states, dtype=torch.bool)
        only_ends[self.next_state[self.terminated]] = True
        only_ends[self.next_state[~self.terminated]] = False
        return self.legal.any(1) & (~only_ends | (self.start > 0))

    @property
    def deterministic(self) -> bool:
        return len(self.pair) == int(self.legal.sum())

    def at_start(self, values: Tensor) -> Tensor:
        """The mean over start states of [..., states] values."""
        starts = self.start > 0
        return (values[..., starts] * self.start[starts]).sum(-1)

    def fingerprint(self) -> str:
        """Equal for MDPs with the same outcomes and starts."""
        digest = hashlib.sha256()
        for column in (
            self.pair,
            self.next_state,
            self.probability,
            self.reward,
            self.terminated,
            self.noise,
            self.start,
        ):
            digest.update(column.float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def describe(self, state: int, action: int | None = None) -> str:
        """A state or a pair, as an error message names it."""
        text = f"state {self.state_names[state]!r}" if self.state_names else f"state {state}"
        if action is not None:
            text += f", action {self.action_names[action]!r}" if self.action_names else f", action {action}"
        return text

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, {len(self.pair)} outcomes)"

    def _check_outcomes(self, pair: np.ndarray, probability: np.ndarray, reward: np.ndarray) -> np.ndarray:
        sums = np.bincount(pair, probability, self.n_states * self.n_actions)
        for wrong, values, complaint in (
            (
                ~((probability >= 0) & (probability <= 1 + TOLERANCE)),
                probability,
                "a probability is {:g}. It must lie from 0 to 1",
            ),
            (~(np.abs(reward) < 1e38), reward, "a reward is {:g}. It must be a finite number"),
            ((np.abs(sums - 1) > TOLERANCE)[pair], sums[pair], "the probabilities sum to {:.7g}. Make them sum to 1"),
        ):
            if wrong.any():
                first = int(wrong.argmax())
                place = self.describe(*divmod(int(pair[first]), self.n_actions))
                raise OutcomeError(f"In {place}, {complaint.format(values[first])}.", first)
        return sums

    def _distribution(self, start: Any) -> Tensor:
        if isinstance(start, str) and start in (self.state_names or ()):
            start = (self.state_names or []).index(start)
        start = np.asarray(start)
        if start.ndim == 0 and start.dtype.kind in "iu":
            start = np.arange(self.n_states) == start
        numbers = start.shape == (self.n_states,) and start.dtype.kind in "biuf"
        if not (numbers and (start >= 0).all() and abs(start.sum() - 1) <= TOLERANCE):
            raise UserError(
                f"The start must be one of the {self.n_states} states, or probabilities over them that sum to 1."
            )
        return torch.from_numpy(start / start.sum(dtype=np.float64)).double()

    def _check_dead_ends(self) -> None:
        entered = self.start > 0
        entered[self.next_state[~self.terminated]] = True
        if len(stuck := (entered & ~self.legal.any(1)).nonzero()):
            raise UserError(
                f"An episode can be in {self.describe(int(stuck[0]))}, which is a dead end. "
                "Give it an action, or mark the outcomes that enter it as terminal."
            )


class OutcomeError(UserError):
    """A fault in one outcome, whose position lets a reader of files name its line."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def check_size(states: int, actions: int) -> None:
    if states * actions > MAX_CELLS:
        raise UserError(
            f"A table of {states:,} states by {actions:,} actions is too large: the limit is {MAX_CELLS:,} cells. "
            "Use fewer env.bins, or a smaller description of the state."
        )


def _count(given: int | Sequence[str] | None, highest: int, noun: str) -> tuple[int, list[str] | None]:
    given = int(given) if isinstance(given, np.integer) else given
    names = None if given is None or isinstance(given, int) else [str(name) for name in given]
    count = given if isinstance(given, int) else highest + 1 if names is None else len(names)
    if highest >= count:
        raise UserError(f"An outcome names {noun} {highest}, but the {noun}s are 0 to {count - 1}.")
    return count, names


def _flags(terminal: Any, states: int, names: Any) -> np.ndarray:
    given = np.atleast_1d(list(terminal) if isinstance(terminal, set) else terminal)
    if given.shape == (states,) and given.dtype.kind in "biuf" and np.isin(given, (0, 1)).all():
        if given.dtype.kind in "bf" or len(set(given)) < states:
            return np.asarray(given != 0)
        if states == 2:
            raise UserError(f"terminal={given.tolist()} could be states or flags. Give True or False for each state.")
    numbers = {} if isinstance(names, int | np.integer | None) else {str(name): k for k, name in enumerate(names)}
    chosen = [numbers.get(state, state) for state in given.ravel().tolist()]
    if wrong := [state for state in chosen if type(state) is not int or not -states <= state < states]:
        raise UserError(f"terminal holds {wrong[0]!r}. It must list states, or give a flag for each of the {states}.")
    return np.isin(np.arange(states), np.mod(chosen, states))


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
