"""An MDP as sparse matrices, and the questions of who can get where."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rltorch.exact.chain import Chain, hops
from rltorch.exact.mdp import MDP

STOP = -1  # in a policy: the episode is worth 0 from here on


class Model:
    """Rows are pairs, `state * actions + action`."""

    def __init__(self, mdp: MDP) -> None:
        self.legal = mdp.legal.numpy()
        self.states, self.actions = self.legal.shape
        pair, p, going = mdp.pair.numpy(), mdp.probability.numpy(), ~mdp.terminated.numpy()
        self.flow = sparse.csr_array(
            (p[going], (pair[going], mdp.next_state.numpy()[going])), (self.legal.size, self.states)
        )
        self.reward = np.bincount(pair, p * mdp.reward.numpy(), self.legal.size)
        self.ends = np.bincount(pair[~going], minlength=self.legal.size) > 0
        self.reachable = hops(self.chain(self.legal).flow, mdp.start.numpy() > 0) < np.inf

    def by_state(self, pairs: np.ndarray) -> np.ndarray:
        return pairs.reshape(self.legal.shape)

    def lookahead(self, v: np.ndarray, gamma: float) -> np.ndarray:
        """Q from V, with -inf for illegal actions."""
        return np.where(self.legal, self.by_state(self.reward + gamma * (self.flow @ v)), -np.inf)

    def chain(self, weights: np.ndarray) -> Chain:
        """The chain of a policy with these [states, actions] probabilities. A row of zeros stops."""
        pairs = np.flatnonzero(weights)
        mix = sparse.csr_array(
            (weights.flat[pairs].astype(float), (pairs // self.actions, pairs)), (self.states, self.legal.size)
        )
        return Chain(mix @ self.flow, mix @ self.reward, (mix @ self.ends > 0) | ~weights.any(1))

    def follow(self, actions: np.ndarray) -> Chain:
        return self.chain((actions[:, None] == np.arange(self.actions)) & self.legal)

    def enters(self, states: np.ndarray) -> np.ndarray:
        """[states, actions]: the pairs that may lead into a masked state."""
        return self.by_state(self.flow @ states.astype(float) > 0)

    def distances(self, allowed: np.ndarray, goals: np.ndarray | bool = False) -> np.ndarray:
        """The fewest allowed steps to one that may end the episode, or to one of `goals`."""
        return hops(self.chain(allowed).flow.T, (allowed & self.by_state(self.ends)).any(1) | goals)

    def route(self, allowed: np.ndarray, goals: np.ndarray | bool = False) -> np.ndarray:
        """An allowed action for each state, which heads for the end of the episode wherever that can be done."""
        distance = np.minimum(self.distances(allowed, goals), self.states) + 1
        source = np.repeat(np.arange(self.legal.size), np.diff(self.flow.indptr))
        closer = self.ends.copy()
        closer[source[distance[self.flow.indices] < distance[source // self.actions]]] = True
        cost = self.by_state(self.flow @ distance + np.where(closer, 0, 2 * self.states + 2))
        return np.asarray(np.where(allowed, cost, np.inf).argmin(1))


_models: WeakKeyDictionary[MDP, Model] = WeakKeyDictionary()


def model_of(mdp: MDP) -> Model:
    if mdp not in _models:
        _models[mdp] = Model(mdp)
    return _models[mdp]


def reachable(mdp: MDP) -> Tensor:
    """[states]: where an episode can be."""
    return torch.from_numpy(model_of(mdp).reachable)


def unreachable(mdp: MDP) -> Tensor:
    """[states]: those from which no goal can be reached. None, in a task that has no goal."""
    model = model_of(mdp)
    return torch.from_numpy(model.distances(model.legal) == np.inf) & mdp.acts & bool(model.ends.any())
