import itertools
import math

import numpy as np
import pytest
import torch
from helpers import maze, random_mdp
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import MDP, exact
from rltorch.exact.scores import Scorer

approx = pytest.approx
METHODS = ["policy_iteration", "value_iteration"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("env", "values", "greedy_return", "states"),
    [
        ("taxi", [-1.26332, 6.32746, 7.93], 7.93, 400),
        ("frozen_lake", [0.068891, 0.542026, 0.823529], 0.740165, 11),
        ("frozen_lake_8x8", [0.006411, 0.414640, 1], 0.862955, 53),
        ("cliff_walking", [-7.45813, -12.2479, -13], -13, 37),
    ],
)
def test_reference_values(env, values, greedy_return, states, method):
    result = rltorch.train(algo=method, env=env, gamma=[0.9, 0.99, 1])
    assert [best["value"] for best in result.optimal] == approx(values, rel=5e-6, abs=1e-6)
    assert result.metrics["greedy_return"][1].item() == approx(greedy_return, abs=1e-6)
    assert not result.metrics["never_finishes"].any()
    mdp = rltorch.make_mdp(env)
    assert exact.reachable(mdp).sum() == states
    assert mdp.at_start(rltorch.evaluate(mdp, result.actions[2, 0], 1)).item() == approx(values[2], abs=1e-6)


def test_epsilon_greedy_on_taxi():
    best = rltorch.solve("taxi")
    policy = rltorch.epsilon_greedy_policy(best.mdp, best.q, 0.1)
    assert best.mdp.at_start(rltorch.evaluate(best.mdp, policy, 1)).item() == approx(2.3735, abs=1e-4)


def test_the_greedy_helper_does_not_circle_where_argmax_does():
    best = rltorch.solve("frozen_lake_8x8", gamma=1)
    q = best.q.round(decimals=9)
    assert rltorch.evaluate(best.mdp, q.argmax(1), 1)[0] == 0
    assert rltorch.evaluate(best.mdp, rltorch.greedy_policy(best.mdp, q), 1)[0].item() == approx(1)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.5, 0.95]), st.sampled_from(METHODS))
def test_no_policy_beats_the_solution(seed, gamma, method):
    mdp = random_mdp(seed, states=4, actions=2)
    best = rltorch.solve(mdp, gamma, method)
    choices = [row.nonzero().flatten().tolist() for row in mdp.legal]
    values = torch.stack([rltorch.evaluate(mdp, torch.tensor(policy), gamma) for policy in itertools.product(*choices)])
    torch.testing.assert_close(best.v, values.amax(0))
    torch.testing.assert_close(best.v, rltorch.v_from_q(mdp, best.q))
    torch.testing.assert_close(best.v, rltorch.v_from_q(mdp, rltorch.q_from_v(mdp, best.v, gamma), best.policy))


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


@pytest.mark.parametrize("method", METHODS)
def test_loops_at_gamma_one(method):
    # Waiting is free. Going on pays 1 and then costs 2. From zeros, value iteration would settle on 1.
    trap = MDP([0, 0, 1], [0, 1, 0], [0, 1, 1], 1, [0, 1, -2], [False, False, True])
    best = rltorch.solve(trap, 1, method)
    assert (best.v.tolist(), best.policy[0]) == ([0, -2], 0)

    pit = MDP([0, 0, 1], [0, 1, 0], [1, 0, 1], 1, [5, -3, -1], [False, True, False])
    assert rltorch.solve(pit, 1, method).v.tolist() == [-3, -math.inf]

    with pytest.raises(rltorch.UserError, match="gamma below 1"):
        rltorch.solve(MDP([0], [0], [0], [1], [-1], [False]), 1, method)


def test_a_loop_that_pays_for_ever_is_an_error():
    fountain = MDP([0, 0], [0, 1], [0, 0], 1, [1, 0], [False, True])
    for method in METHODS:
        with pytest.raises(rltorch.UserError, match="pay for ever"):
            rltorch.solve(fountain, 1, method)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_a_large_maze(gamma):
    result = rltorch.train(algo="value_iteration", env={"name": "gridworld", "map": maze(300, 1)}, gamma=gamma)
    steps = -result.metrics["greedy_return"].item()
    assert steps > 5000
    assert not result.metrics["never_finishes"]
    assert result.optimal[0]["value"] == approx(-steps if gamma == 1 else -100)


def test_a_large_well_mixed_problem_meets_the_bellman_equation():
    mdp = random_mdp(0, states=3000, ends=0.01)
    best = rltorch.solve(mdp, 0.99)
    torch.testing.assert_close(best.v, rltorch.solve(mdp, 0.99, "value_iteration").v, atol=1e-7, rtol=0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("states", [6, 2000])
def test_a_huge_penalty_that_can_be_avoided_changes_no_other_value(method, states):
    plain = random_mdp(0, states)
    columns = [*np.divmod(plain.pair.numpy(), 3), plain.next_state, plain.probability, plain.reward, plain.terminated]
    ruin = [(0, 3, states, 1, 0, False), (states, 0, states, 1, -1e12, True)]
    risky = MDP(*np.concatenate([np.array(columns).T, ruin]).T, start=np.append(plain.start, 0))
    expected = rltorch.solve(plain, 0.95).v.numpy()
    assert rltorch.solve(risky, 0.95, method).v[:states].numpy() == approx(expected, abs=1e-6)
