"""An MDP in the solvers' form, made once."""

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rltorch.errors import UserError
from rltorch.exact import graph
from rltorch.exact.mdp import MDP
from rltorch.exact.steps import EPSILON, Steps


class Model:
    """`table` has a row for every pair, `state * actions + action`, and `steps` one for each of `pairs`.

    Those are the legal ones. Where an agent never acts, `steps` has one row, which ends the episode and pays nothing.
    """

    def __init__(self, mdp: MDP) -> None:
        self.legal, self.acts, self.start = mdp.legal.numpy(), mdp.acts.numpy(), mdp.start.numpy()
        self.states, self.actions = self.legal.shape
        self.table = _table(mdp)
        offered = self.legal & self.acts[:, None]
        offered[~self.acts, self.legal[~self.acts].argmax(1)] = True
        self.pairs = np.flatnonzero(offered)
        steps = self.table.take(self.pairs)
        idle = ~self.acts[steps.state]
        self.steps = steps.stopped(idle).paying(np.where(idle, 0, steps.reward), np.where(idle, 0, steps.stake))

    @cached_property
    def reachable(self) -> np.ndarray:
        return graph.reached(self.steps.source, self.steps.target, self.start > 0)

    def action(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.pairs[rows] % self.actions)

    def by_pair(self, by_row: np.ndarray) -> Tensor:
        """[states, actions], with 0 for what is illegal."""
        table = np.zeros(self.legal.size)
        table[self.pairs] = by_row
        return torch.from_numpy(table.reshape(self.legal.shape))

    def chain(self, weights: np.ndarray) -> Steps:
        """The chain of a policy with these [states, actions] probabilities."""
        weights = np.where(self.acts[self.steps.state], weights.flat[self.pairs], 1.0)
        rows = np.flatnonzero(weights)
        steps, weights = self.steps.take(rows), weights[rows]
        reward, stake, ending = (
            np.bincount(steps.state, weights * x) for x in (steps.reward, steps.stake, steps.ending)
        )
        rounding, probability = np.bincount(steps.state, steps.rounding), weights[steps.row] * steps.probability
        states = np.arange(self.states)
        return replace(
            steps,
            state=states,
            reward=reward,
            stake=stake,
            ending=ending,
            rounding=rounding,
            row=steps.source,
            probability=probability,
        )


def _table(mdp: MDP) -> Steps:
    pair, p, going = mdp.pair.numpy(), mdp.probability.numpy(), ~mdp.terminated.numpy()
    pairs, paid = mdp.n_states * mdp.n_actions, p * mdp.reward.numpy()
    reward, stake, ending = (np.bincount(pair, x, pairs) for x in (paid, np.abs(paid), p * ~going))
    rounding = (np.bincount(pair, minlength=pairs) + 3) * EPSILON
    reward[np.abs(reward) <= rounding / 2 * stake] = 0  # a fair bet, which must not seem to pay
    flow = sparse.coo_array((p[going], (pair[going], mdp.next_state.numpy()[going])), (pairs, mdp.n_states)).tocsr()
    state, row = np.arange(pairs) // mdp.n_actions, np.repeat(np.arange(pairs), np.diff(flow.indptr))
    return Steps(mdp.n_states, state, reward, stake, ending, rounding, row, flow.indices.astype(np.intp), flow.data)


_models: WeakKeyDictionary[MDP, Model] = WeakKeyDictionary()


def model_of(mdp: MDP) -> Model:
    if not isinstance(mdp, MDP):
        raise UserError(f"An MDP is needed here, not {mdp!r}. Get one with rltorch.make_mdp.")
    if mdp not in _models:
        _models[mdp] = Model(mdp)
    return _models[mdp]


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise UserError(f"{name}={value} is not valid: it must be from 0 to 1.")


def reachable(mdp: MDP) -> Tensor:
    """[states]: where an episode can be."""
    return torch.from_numpy(model_of(mdp).reachable)


def unreachable(mdp: MDP) -> Tensor:
    """[states]: those from which no goal can be reached. None, in a task that has no goal."""
    steps = model_of(mdp).steps
    return torch.from_numpy(~graph.leads_to(steps, steps.any_row(steps.ending > 0))) & bool(mdp.terminated.any())
