"""Going between Q, V and policies.

A policy is [states] of actions, or [states, actions] of probabilities. Illegal actions have a Q of 0.
"""

import numpy as np
import torch
from torch import Tensor

from rltorch.errors import UserError
from rltorch.exact import chain, graph
from rltorch.exact.mdp import MDP, TOLERANCE
from rltorch.exact.model import check_share, model_of


def random_policy(mdp: MDP) -> Tensor:
    """Equal probabilities for the legal actions."""
    return mdp.legal.double() / mdp.legal.sum(1, keepdim=True).clamp(min=1)


def greedy_policy(mdp: MDP, q: Tensor) -> Tensor:
    """A best legal action in each state. Among equals it heads for the end of the episode, so it does not circle."""
    values = torch.where(mdp.legal, _checked(mdp, q, batch=False).double(), -torch.inf).numpy()
    best = values.max(1, keepdims=True)
    ties = mdp.legal.numpy() & (values >= best - 1e-11 * np.abs(np.nan_to_num(best, neginf=0, posinf=0)))
    model = model_of(mdp)
    return model.action(graph.route(model.steps, ties.flat[model.pairs]))


def epsilon_greedy_policy(mdp: MDP, q: Tensor, epsilon: float) -> Tensor:
    """With probability epsilon any legal action, otherwise any best one."""
    check_share("epsilon", epsilon)
    q = _checked(mdp, q, batch=False)
    best = mdp.legal & torch.isclose(q, v_from_q(mdp, q)[:, None].to(q.dtype), rtol=1e-11, atol=0)
    return epsilon * random_policy(mdp) + (1 - epsilon) * best.double() / best.sum(1, keepdim=True).clamp(min=1)


def v_from_q(mdp: MDP, q: Tensor, policy: Tensor | None = None) -> Tensor:
    """The value of each state under a policy, or else under its best legal action."""
    q = _checked(mdp, q, batch=True)
    if policy is None:
        return torch.where(mdp.legal.any(1), torch.where(mdp.legal, q, -torch.inf).amax(-1), 0.0)
    weights = _probabilities(mdp, policy)
    return torch.where(weights > 0, weights * q, 0.0).sum(-1)


def q_from_v(mdp: MDP, v: Tensor, gamma: float | Tensor) -> Tensor:
    """One step of lookahead. `v` may be [batch, states], and `gamma` then [batch]."""
    model, v = model_of(mdp), torch.as_tensor(v).double()
    if v.shape[-1:] != (mdp.n_states,) or v.ndim > 2:
        raise UserError(f"v must have shape [{mdp.n_states}] or [batch, {mdp.n_states}], not {list(v.shape)}.")
    discount = np.asarray(gamma, dtype=np.float64)
    for each in np.unique(discount):
        check_share("gamma", each)
    q = discount[..., None] * (model.table.flow @ v.numpy().T).T  # in memory, the batch lies innermost
    q += model.table.reward
    return torch.from_numpy(q).unflatten(-1, mdp.legal.shape)


def evaluate(mdp: MDP, policy: Tensor, gamma: float) -> Tensor:
    """V of a policy. At gamma 1 it is -inf where the policy may circle at a cost for ever."""
    check_share("gamma", gamma)
    return torch.from_numpy(chain.values(model_of(mdp).chain(_probabilities(mdp, policy).numpy()), gamma))


def random_walk_length(mdp: MDP, gamma: float) -> float:
    """The most discounted steps that random play can expect from any state, where that is finite."""
    walk = model_of(mdp).chain(random_policy(mdp).numpy())
    lengths = chain.values(walk.paying(mdp.acts.double().numpy()), gamma)
    return float(lengths.max(where=np.isfinite(lengths), initial=0))


def _checked(mdp: MDP, q: Tensor, batch: bool) -> Tensor:
    q = torch.as_tensor(q)
    if (q.shape[-2:] if batch else q.shape) != mdp.legal.shape:
        raise UserError(
            f"q must have shape {list(mdp.legal.shape)}, not {list(q.shape)}. One run's is result.q[setting, seed]."
        )
    return q


def _probabilities(mdp: MDP, policy: Tensor) -> Tensor:
    try:
        policy = torch.as_tensor(policy)
    except (TypeError, ValueError, RuntimeError):
        raise UserError("A policy must be an array of numbers: an action or a row of probabilities a state.") from None
    if policy.shape not in (mdp.legal.shape, mdp.legal.shape[:1]):
        raise UserError(
            f"A policy must have shape [{mdp.n_states}] or {list(mdp.legal.shape)}, not {list(policy.shape)}."
        )
    weights = (policy[:, None] == torch.arange(mdp.n_actions) if policy.ndim == 1 else policy).double() * mdp.legal
    right = ((weights.sum(1) - 1).abs() <= TOLERANCE) & (weights >= 0).all(1)
    if len(wrong := (mdp.legal.any(1) & ~right).nonzero()):
        raise UserError(
            f"In {mdp.describe(int(wrong[0]))} the policy must choose legal actions, with probabilities that sum to 1."
        )
    return weights / weights.sum(1, keepdim=True).clamp(min=0.5)
