import math

import numpy as np
import pytest
import torch
from exact.problems import river_swim, scattered
from helpers import maze, random_mdp
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import MDP, exact
from rltorch.exact import Scorer

approx = pytest.approx


def random_policies(mdp, count):
    weights = mdp.legal.float() + ~mdp.legal.any(1, keepdim=True)
    return torch.multinomial(weights, count, replacement=True, generator=torch.Generator().manual_seed(0)).T


@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 3]),
    st.sampled_from([0.9, 1]),
    st.sampled_from([1, 6, 200]),
    st.sampled_from([0, 0.2]),
)
def test_batched_scores_equal_plain_recursion(seed, outcomes, gamma, horizon, ends):
    mdp = random_mdp(seed, outcomes=outcomes, ends=ends)
    policies = torch.multinomial(
        mdp.legal.float(), 5, replacement=True, generator=torch.Generator().manual_seed(seed)
    ).T
    for policy, value, total, endless, _ in zip(policies, *Scorer(mdp, horizon)(policies, gamma), strict=True):
        v = torch.zeros(mdp.n_states)
        for _ in range(horizon):
            v = rltorch.q_from_v(mdp, v, 1)[range(mdp.n_states), policy]
        assert total == approx(mdp.at_start(v).item(), abs=1e-7)
        assert endless == (not mdp.at_start(rltorch.evaluate(mdp, policy, 1)).isfinite())
        if gamma < 1 or not endless:
            assert value == approx(mdp.at_start(rltorch.evaluate(mdp, policy, gamma)).item(), abs=1e-7)


def test_circling_at_a_cost_is_worth_minus_infinity():
    mdp = MDP(0, [0, 1], 0, 1, [-0.001, -5], [False, True])
    scores = Scorer(mdp, 1000)(torch.tensor([[0], [1]]), 1)
    assert scores.value.tolist() == [-math.inf, -5]
    assert scores.total.tolist() == approx([-1, -5])
    assert scores.endless.tolist() == [True, False]


def test_a_loop_that_breaks_even_is_finite():
    fair_bet = MDP(0, 0, 0, [0.4, 0.6], [1.5, -1], False)
    assert Scorer(fair_bet, 10)(torch.tensor([[0]]), 1).value == 0
    ring = MDP([0, 1, 2], 0, [1, 2, 0], 1, [0.1, 0.2, -0.3], False)  # in float64 these sum to 6e-17
    assert Scorer(ring, 10)(torch.tensor([[0, 0, 0]]), 1).value == approx((0.1 + 0.3 + 0) / 3)


def test_the_gain_is_not_a_mean_over_the_horizon():
    scores = Scorer(river_swim(), 1000)(torch.tensor([[1] * 6, [0] * 6]), 0.95)
    assert scores.gain.tolist() == approx([668.807, 5], abs=1e-3)
    assert scores.total[0] / 1000 == approx(661.26, abs=1e-2)


PROBLEMS = {
    "taxi": lambda: rltorch.make_mdp("taxi"),
    "lake": lambda: rltorch.make_mdp("frozen_lake_8x8"),
    "blackjack": lambda: rltorch.make_mdp("blackjack"),
    "maze": lambda: rltorch.make_mdp({"name": "gridworld", "map": maze(61, 0)}),
    "rings": lambda: scattered(40, outcomes=1),
    "garnet": lambda: scattered(40, outcomes=2),
    "large garnet": lambda: scattered(500),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_score_is_right_and_the_same_in_any_company(problem, gamma):
    mdp = PROBLEMS[problem]()
    policies, scorer = random_policies(mdp, 12), Scorer(mdp, 300)
    policies[0] = exact.policy_iteration(mdp, 0.99).policy
    together = np.array(scorer(policies, gamma))
    alone = np.hstack([np.array(scorer(policy[None], gamma)) for policy in policies])
    np.testing.assert_array_equal(together, alone)
    played = policies if mdp.seen_as is None else policies[:, mdp.seen_as]
    values = [mdp.at_start(exact.evaluate(mdp, policy, gamma)).item() for policy in played]
    np.testing.assert_allclose(together[0], values, rtol=1e-10)
    assert together[1].max() <= exact.best_return(mdp, 300) + 1e-9


def test_a_policy_has_a_column_for_each_observation():
    # Three states look alike. Action 1 pays the state's number.
    mdp = MDP([0, 0, 1, 1, 2, 2], [0, 1] * 3, [1, 1, 2, 2, 0, 0], 1, [0, 0, 0, 1, 0, 2], [0, 0, 0, 0, 1, 1])
    mdp.seen_as = torch.zeros(3, dtype=torch.long)
    assert Scorer(mdp, 10)(torch.tensor([[0], [1]]), 1).value.tolist() == [0, 3]
