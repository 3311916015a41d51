"""A random MDP for each run (Archibald, McKinnon and Thomas, 1995), which starts anywhere and never ends.

Each pair leads to a few different states, with chances that cut [0, 1] at random. Its mean reward is from N(0, 1).
"""

import numpy as np

from rltorch.config.checks import Count, NonNegative
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP

GAMMA = 0.9
MAX_OUTCOMES = 20_000_000


def build(
    seed: int = 0,
    states: Count = 30,  # in each run's MDP
    actions: Count = 4,  # in each state
    branching: Count = 3,  # the next states of each pair
    noise: NonNegative = 0,  # the standard deviation of each reward
) -> MDP:
    if branching > states:
        raise UserError(f"env.branching={branching} is not valid: it must be at most env.states={states}.")
    if states * actions * branching > MAX_OUTCOMES:
        raise UserError(f"env.states x env.actions x env.branching is above the limit of {MAX_OUTCOMES:,}. Lower one.")
    random, pairs = np.random.default_rng(seed), states * actions
    to = np.concatenate([random.choice(states, branching, replace=False) for _ in range(pairs)])
    probability = random.dirichlet(np.ones(branching), pairs).ravel()
    reward = random.standard_normal(pairs).repeat(branching)
    state, action = np.divmod(np.arange(pairs).repeat(branching), actions)
    return MDP(state, action, to, probability, reward, False, start=np.full(states, 1 / states), noise=noise)
