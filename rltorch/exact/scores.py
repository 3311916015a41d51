"""What many deterministic policies earn from the start, all at once."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rltorch.exact.chain import Chain, ceiling
from rltorch.exact.mdp import MDP
from rltorch.exact.model import model_of


class Scores(NamedTuple):
    """Each is [policies]."""

    value: np.ndarray  # discounted, with no time limit
    total: np.ndarray  # undiscounted, over the horizon
    endless: np.ndarray  # whether an episode may go on for ever


class Scorer:
    """Works on the reachable states alone, numbered afresh."""

    def __init__(self, mdp: MDP, horizon: int) -> None:
        model, self.horizon = model_of(mdp), horizon
        self.states = np.flatnonzero(model.reachable)
        self.rows = self.states if mdp.seen_as is None else mdp.seen_as.numpy()[self.states]
        self.start, self.actions = mdp.start.numpy()[self.states], mdp.n_actions
        pairs = (self.states[:, None] * self.actions + np.arange(self.actions)).ravel()
        self.flow, self.reward, self.ends = model.flow[pairs][:, self.states], model.reward[pairs], model.ends[pairs]
        self.ceiling = ceiling(self.reward)
        branching = np.diff(self.flow.indptr)
        self.successor = None
        if (branching + self.ends <= 1).all():
            self.successor = np.zeros(len(pairs), dtype=np.intp)
            self.successor[branching > 0] = self.flow.indices
        # Roughly how many training steps take as long as scoring one policy.
        self.cost = (
            30 * len(self.states)
            if self.successor is not None
            else 150 * (len(self.states) + self.flow.nnz // self.actions)
        )

    def __call__(self, policies: Tensor, gamma: float) -> Scores:
        """`policies` is [policies, states] of actions."""
        chosen = policies.numpy()[:, self.rows]
        keys = np.ascontiguousarray(chosen).view(f"V{chosen.itemsize * chosen.shape[1]}")[:, 0]
        _, distinct, back = np.unique(keys, return_index=True, return_inverse=True)
        pairs = chosen[distinct] + np.arange(len(self.states)) * self.actions
        score = self._branching if self.successor is None else self._single_path
        parts = [
            score(part.numpy(), gamma) for part in torch.from_numpy(pairs).split(max(1, 30_000 // len(self.states)))
        ]
        return Scores(*(np.concatenate(column)[back] for column in zip(*parts, strict=True)))

    def _at_start(self, x: np.ndarray) -> np.ndarray:
        starts = self.start > 0
        with np.errstate(invalid="ignore"):  # starts worth +inf and -inf have no mean
            return np.asarray((x.reshape(-1, len(self.start))[:, starts] * self.start[starts]).sum(1))

    def _single_path(self, pairs: np.ndarray, gamma: float) -> Scores:
        """With one successor a state, a jump of 2n steps is two jumps of n. The last node stands for the end."""
        assert self.successor is not None
        end, first = pairs.size, np.arange(len(pairs))[:, None] * pairs.shape[1]
        jump = np.append(np.where(self.ends[pairs], end, self.successor[pairs] + first), end)
        plain = discounted = np.append(self.reward[pairs], 0)
        here = (first + np.flatnonzero(self.start)).ravel()
        starts, total, length = here, np.zeros(len(here)), 1
        while True:
            finished = bool((jump[starts] == end).all())
            if self.horizon & length or (finished and self.horizon >= length):
                total, here = total + plain[here], jump[here]
            if finished or (
                2 * length > self.horizon and length >= len(self.states) and (gamma == 1 or gamma**length < 1e-12)
            ):
                break
            plain = plain + plain[jump]
            discounted = plain if gamma == 1 else discounted + gamma**length * discounted[jump]
            jump, length = jump[jump], 2 * length
        value, endless = discounted[starts], jump[starts] != end
        if gamma == 1:  # a loop that pays anything has no finite sum
            value = np.where(plain[jump[starts]] == 0, value, np.nan)
        weights = self.start[self.start > 0]
        value, total = ((x.reshape(len(pairs), -1) * weights).sum(1) for x in (value, total))
        return Scores(value, total, endless.reshape(len(pairs), -1).any(1))

    def _branching(self, pairs: np.ndarray, gamma: float) -> Scores:
        """All the policies' chains side by side, as one."""
        size = pairs.shape[1]
        rows = self.flow[pairs.ravel()]
        shift = np.repeat(np.arange(pairs.size) // size * size, np.diff(rows.indptr))
        flow = sparse.csr_array((rows.data, rows.indices + shift, rows.indptr), (pairs.size, pairs.size))
        chain = Chain(flow, self.reward[pairs.ravel()], self.ends[pairs.ravel()])

        total, paid = np.zeros(pairs.shape), chain.reward.reshape(pairs.shape)  # `paid`: the expected reward of a step
        negligible = 1e-13 * min(np.abs(paid).max(), self.ceiling)
        for t in range(1, self.horizon + 1):
            total += paid
            paid, before = (flow @ paid.ravel()).reshape(pairs.shape), paid
            if t % 16 == 0:  # once each step pays a fixed share of the last, the rest is a geometric series
                share = ((paid * before).sum(1) / ((before * before).sum(1) + 1e-300)).clip(1e-300, 1)[:, None]
                if np.abs(paid - share * before).max() <= negligible:
                    rate = np.minimum(np.log(share), -1e-300)
                    total += paid * (np.expm1((self.horizon - t) * rate) / np.expm1(rate))
                    break
        value, total = self._at_start(chain.values(gamma, size)), self._at_start(total)
        return Scores(_rounded(value), _rounded(total), self._at_start(chain.endless()) > 0)


def _rounded(x: np.ndarray) -> np.ndarray:
    """To nine digits. The last few of sixteen depend on which policies were solved together."""
    fraction, exponent = np.frexp(x)
    return np.asarray(np.ldexp(np.round(fraction * 2**32) / 2**32, exponent))
