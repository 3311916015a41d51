"""A finite Markov decision process, as a sparse list of outcomes."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rltorch.errors import UserError
from rltorch.exact import arrays, dicts
from rltorch.exact.dicts import Names

MAX_CELLS = 50_000_000  # states x actions
TOLERANCE = 1e-5  # on a sum of probabilities


class MDP:
    """Each outcome says: taking `action` in `state` leads, with `probability`, to `next_state`,
    pays `reward`, and ends the episode if `terminated`. A pair with no outcomes is illegal.

    `states` and `actions` are counts, or lists of names. `start` is a state, a probability for each
    state, or a dict of some states' probabilities; by default, the first state. `noise` is the
    standard deviation of Gaussian noise on each outcome's reward. `seen_as` maps each state to the
    one that a learner takes it for, where some look alike.

    `later = (steps, mdp)` makes it change into another, with the same states and legal actions, once
    a run has taken that many steps.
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
        start: Any = None,
        time_limit: int | None = None,
        states: Names = None,
        actions: Names = None,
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
        self.n_states, self.state_keys = _count(states, int(numbers[[0, 2]].max()), "state")
        self.n_actions, self.action_keys = _count(actions, int(numbers[1].max()), "action")
        self.state_names, self.action_names = _as_text(self.state_keys), _as_text(self.action_keys)
        check_size(self.n_states, self.n_actions)
        if time_limit is not None and not (isinstance(time_limit, int | np.integer) and time_limit > 0):
            raise UserError(f"time_limit={time_limit} is not valid: it must be a whole number above 0.")
        self.time_limit, self.seen_as = time_limit and int(time_limit), seen_as
        self.later: tuple[int, MDP] | None = None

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
    def from_dict(cls, P: Mapping[Any, Any], *, states: Names = None, actions: Names = None, **options: Any) -> "MDP":
        """From Gymnasium's form: `P[state][action] = [(probability, next_state, reward, terminated), ...]`.

        States and actions may be numbers, strings or tuples.
        """
        outcomes, states, actions = dicts.read(P, states, actions)
        return cls(*outcomes, states=states, actions=actions, **options)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        terminal: Any = None,
        *,
        action_first: bool | None = None,
        terminal_pays: bool | None = None,
        s_indices: Any = None,
        a_indices: Any = None,
        **options: Any,
    ) -> "MDP":
        """From `transitions[state, action, next_state]`, and rewards of that shape, `[state, action]` or `[state]`.

        With `action_first` it is `[action, state, next_state]`, or a sparse matrix for each action. Shapes
        decide that where they can. With `s_indices` and `a_indices`, both arrays have a row for each pair
        that those list. A reward of -inf makes an action illegal.

        Entering a `terminal` state ends the episode. Give states, or a flag for each state. By default
        they are the states that nothing leaves and that pay nothing. If their own rows hold rewards,
        `terminal_pays` says whether a last step there pays them.
        """
        if s_indices is None and a_indices is None:
            pairs = arrays.from_product(transitions, rewards, action_first)
        elif action_first:
            raise UserError("action_first has no effect with s_indices and a_indices. Remove it.")
        else:
            pairs = arrays.from_indices(transitions, rewards, s_indices, a_indices)
        outcomes = arrays.outcomes(pairs, terminal, terminal_pays, options.get("states"))
        sizes: dict[str, Any] = {"states": pairs.n_states, "actions": int(pairs.action.max()) + 1}
        mdp = cls(*outcomes, **sizes | options)
        if [mdp.n_states, mdp.n_actions] != list(sizes.values()):
            raise UserError(
                f"The arrays have {sizes['states']} states and {sizes['actions']} actions, "
                f"but states= and actions= give {mdp.n_states} and {mdp.n_actions}. Make them agree."
            )
        return mdp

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
        """Equal for MDPs with the same outcomes and starts, now and later."""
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
        if self.later:
            digest.update(f"{self.later[0]} {self.later[1].fingerprint()}".encode())
        return digest.hexdigest()[:16]

    def describe(self, state: int, action: int | None = None) -> str:
        """A state or a pair, as an error message names it."""
        text = f"state {self.state_keys[state]!r}" if self.state_keys else f"state {state}"
        if action is not None:
            text += f", action {self.action_keys[action]!r}" if self.action_keys else f", action {action}"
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
        named = {key: number for number, key in enumerate(self.state_keys or ())}
        if start is None:
            start = np.arange(self.n_states) == 0
        elif isinstance(start, Mapping) or _is_one_state(start, named):
            shares = start if isinstance(start, Mapping) else {start: 1.0}
            start = np.zeros(self.n_states)
            for state, share in shares.items():
                start[self._number(state, named)] += share
        start = np.asarray(start)
        if start.ndim == 0 and start.dtype.kind in "iu":
            start = np.arange(self.n_states) == start
        numbers = start.shape == (self.n_states,) and start.dtype.kind in "biuf"
        if not (numbers and (start >= 0).all() and abs(start.sum() - 1) <= TOLERANCE):
            raise UserError(
                f"The start must be one of the {self.n_states} states, or probabilities over them that sum to 1."
            )
        return torch.from_numpy(start / start.sum(dtype=np.float64)).double()

    def _number(self, state: Any, named: dict[Any, int]) -> int:
        """A state may be given by its number, unless numbers are the names."""
        if state in named:
            return named[state]
        numbered = not any(isinstance(key, int | np.integer) for key in named)
        if numbered and isinstance(state, int | np.integer) and 0 <= state < self.n_states:
            return int(state)
        raise UserError(f"The start must be one of the {self.n_states} states, and {state!r} is none of them.")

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


def _count(given: Names, highest: int, noun: str) -> tuple[int, list[Any] | None]:
    """How many there are, and their names if they have any."""
    if given is None:
        return highest + 1, None
    keys = None if isinstance(given, int | np.integer) else list(given)
    count = int(given) if keys is None else len(keys)  # type: ignore[arg-type]
    if highest >= count:
        raise UserError(f"An outcome names {noun} {highest}, but the {noun}s are 0 to {count - 1}.")
    if keys and not all(isinstance(key, Hashable) for key in keys):
        raise UserError(f"The names of {noun}s must be numbers, strings or tuples.")
    if keys and len(set(keys)) < count:
        twice = Counter(keys).most_common(1)[0][0]
        raise UserError(f"Two {noun}s are named {twice!r}. Rename one.")
    return count, keys


def _as_text(keys: list[Any] | None) -> list[str] | None:
    return None if keys is None else [str(key) for key in keys]


def _is_one_state(start: Any, named: dict[Any, int]) -> bool:
    """A tuple is a state where states are tuples. Otherwise it holds probabilities."""
    if isinstance(start, tuple):
        return any(isinstance(key, tuple) for key in named)
    return isinstance(start, Hashable) and not isinstance(start, Tensor)
