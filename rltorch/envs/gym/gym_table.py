"""Reading an environment's own table `P`, and checking it against real steps."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from rltorch.envs.gym.instance import Instance
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Outside
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

PROBE_STEPS = 30_000
GO_LIVE = "Use env.model=live."


def read(env: Any, problem: Problem, masked: bool) -> MDP:
    core, states, actions = env.unwrapped, problem.observations, problem.actions
    if not hasattr(core, "P"):
        raise UserError(f"env.model=table needs a table P, and {problem.name} has none. {GO_LIVE}")
    if masked and not callable(getattr(core, "action_mask", None)):
        raise UserError(
            f"env.action_mask=true, but {problem.name} has no action_mask(state). "
            "Remove it, or use env.model=live if info has one."
        )
    table: dict[int, dict[int, Any]] = {}
    try:
        for state, row in core.P.items():
            mask = core.action_mask(state) if masked else [True] * actions.size
            table[states.index(state)] = {
                actions.index(action): [(p, states.index(to), reward, done) for p, to, reward, done in outcomes]
                for action, outcomes in row.items()
                if mask[actions.index(action)]
            }
    except (Outside, AttributeError, TypeError, ValueError):
        raise UserError(
            f"The P of {problem.name} is not a dict of (probability, next_state, reward, "
            f"terminated) within its spaces. {GO_LIVE}"
        ) from None
    try:
        return MDP.from_dict(table, start=_start(env, problem), states=states.size, actions=actions.size)
    except UserError as error:
        raise UserError(f"{problem.name}: {error} Check env.kwargs.") from None


def _start(env: Any, problem: Problem) -> Any:
    if hasattr(env.unwrapped, "initial_state_distrib"):
        if not np.sum(start := env.unwrapped.initial_state_distrib) > 0:
            raise UserError("There is no start state. A map needs an S.")
        return start
    real = Instance(env, problem)
    if len(starts := {real.reset(seed)[0] for seed in range(200)}) > 1:
        raise UserError(f"It starts at random and has no initial_state_distrib. {GO_LIVE}")
    return starts.pop()


def check(env: Any, problem: Problem, mdp: MDP) -> None:
    """Play at random, and refuse the table if an outcome is missing from it or far from its probability."""
    seen_as = list(range(mdp.n_states)) if mdp.seen_as is None else mdp.seen_as.tolist()
    expected: defaultdict[Any, Counter[Any]] = defaultdict(Counter)
    columns = (mdp.pair, mdp.next_state, mdp.reward, mdp.terminated, mdp.probability)
    for pair, to, reward, done, p in zip(*(column.tolist() for column in columns), strict=True):
        expected[divmod(pair, mdp.n_actions)][None if done else to, round(reward, 5)] += p
    for state, p in enumerate(mdp.start.tolist()):
        expected[None][seen_as[state]] += p

    observed: defaultdict[Any, Counter[Any]] = defaultdict(Counter)
    real, rng, legal = Instance(env, problem), np.random.default_rng(0), mdp.legal.numpy()
    state, over = real.reset(0)[0], False
    for _ in range(PROBE_STEPS):
        if over:
            state = real.reset()[0]
            observed[None][state] += 1
        action = int(rng.choice(np.flatnonzero(legal[state]))) if legal[state].any() else 0
        to, _, reward, terminated, truncated = real.step(action)
        observed[state, action][None if terminated else to, round(reward, 5)] += 1
        state, over = to, terminated or truncated

    for cause, counts in observed.items():
        n = counts.total()
        for outcome in counts.keys() | expected[cause].keys():
            p, k = expected[cause][outcome], counts[outcome]
            if (k and not p) or abs(k - n * p) > 6 * math.sqrt(max(n * p * (1 - p), 0)) + 5:
                where = "at the start" if cause is None else f"in {mdp.describe(*cause)}"
                raise UserError(
                    f"The table of {problem.name} is not what it does: "
                    f"{where}, an outcome of probability {p:.3g} came {k} times in {n}. {GO_LIVE}"
                )
