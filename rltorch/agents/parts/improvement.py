"""Policy improvement for many runs at once, by one step of lookahead in the model."""

import numpy as np
import torch

from rltorch import exact
from rltorch.exact.mdp import MDP

TIE = 1e-5  # relative: a gain smaller than this is rounding


def improved(model: MDP, v: np.ndarray, old: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The policy that is greedy on `v`, and keeps the old action on a tie. `v` and policies are [runs, states]."""
    states = v.shape[1]
    by_state = torch.from_numpy(v if model.seen_as is None else v[:, model.seen_as])
    q = exact.q_from_v(model, by_state, torch.from_numpy(gamma)).numpy()
    # With the runs innermost, NumPy works on long vectors, and not on short rows of actions.
    q = np.moveaxis(q, 0, -1)[:states].astype(np.float32)  # [states, actions, runs]
    q[~model.legal[:states].numpy()] = -np.inf

    top, held = q.max(1, keepdims=True), np.ascontiguousarray(old.T)
    is_held = held[:, None] == np.arange(model.n_actions, dtype=np.int32)[:, None]
    is_beaten = q < top - TIE * np.abs(top)
    return np.where((is_held & ~is_beaten).any(1), held, _first(q == top)).T


def _first(flags: np.ndarray) -> np.ndarray:
    """`flags.argmax(1)`, which is five times slower along a middle axis."""
    count = flags.shape[1]
    countdown = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None]
    return np.asarray((count - (flags * countdown).max(1)) % count)
