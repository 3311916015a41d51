import itertools
import math
import signal
import threading

import numpy as np
import pytest
import torch
from exact.problems import car_rental, gambler, lock, river_swim, scattered
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map
from helpers import maze, random_mdp
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import MDP, exact
from rltorch.exact import inverses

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


solvers = pytest.mark.parametrize("solve", [exact.policy_iteration, exact.value_iteration])


def lake(**options):
    return MDP.from_dict(FrozenLakeEnv(**options).P)


@solvers
def test_each_state_is_judged_by_its_own_scale(solve):
    assert solve(lake(map_name="8x8", reward_schedule=(1, -1e9, 0)), 0.99).value == approx(0.374656, abs=1e-6)
    far = solve(lake(desc=generate_random_map(32, 0.9, seed=0)), 0.8)
    assert far.value == approx(2.876e-14, rel=1e-3, abs=0)
    assert far.error[0] < 1e-25


@solvers
@pytest.mark.parametrize("chance", [1e-9, 1e-20])
@pytest.mark.parametrize("length", [1, 3])
def test_rare_endings_are_told_apart(solve, chance, length):
    rows = [(s, a, (s + 1) % length, 1 - chance, 0, False) for s in range(length) for a in (0, 1)]
    rows += [(s, a, s, chance, prize, True) for s in range(length) for a, prize in enumerate((100, 109))]
    best = solve(MDP(*np.array(rows).T), 1)
    assert best.value == approx(109, rel=1e-12)
    assert best.policy.tolist() == [1] * length


def test_a_wide_lake_at_gamma_one_is_not_refused():
    best = exact.policy_iteration(lake(desc=generate_random_map(40, 0.93, seed=5)), 1)
    assert best.error.max() < 1e-9
    torch.testing.assert_close(exact.evaluate(best.mdp, best.policy, 1), best.v, atol=1e-11, rtol=0)


def test_what_float64_cannot_tell_is_refused():
    with pytest.raises(exact.Uncertain, match="cannot be certified"):
        exact.policy_iteration(lock(2000, wrong_ends=False, slip=0.1, cost=1), 1)  # 1e92 steps to the end


@solvers
@pytest.mark.parametrize("wrong_ends", [False, True])
@pytest.mark.parametrize("slip", [0, 0.1])
def test_a_combination_lock(solve, wrong_ends, slip):
    best = solve(lock(500, wrong_ends, slip), 1)
    assert best.v.numpy() == approx(1)
    assert best.policy.tolist() == [state % 2 for state in range(500)]
    assert solve is exact.value_iteration or best.iterations < 12


@solvers
def test_values_may_underflow_or_cancel(solve):
    corridor = solve(lock(1500, wrong_ends=False), 0.5)
    assert (corridor.v[0], corridor.v[-900]) == (0, approx(0.5**899, abs=0))
    assert corridor.policy.tolist() == [state % 2 for state in range(1500)]
    refund = MDP([0, 0, 1], [0, 1, 0], [0, 1, 1], 1, [0, -0.1, 0.1], [True, False, True])
    assert solve(refund, 1).v.tolist() == approx([0, 0.1], abs=1e-16)


@solvers
def test_loops_that_break_even(solve):
    # Round the loop the running total is 1, 0, 1, 0. Leaving costs 5.
    seesaw = MDP([0, 0, 1], [0, 1, 0], [1, 0, 0], 1, [1, -5, -1], [False, True, False])
    assert solve(seesaw, 1).v.tolist() == approx([0.5, -0.5])
    fair_bet = MDP(0, [0, 0, 1], 0, [0.4, 0.6, 1], [1.5, -1, -5], [False, False, True])
    assert solve(fair_bet, 1).value == 0
    paying_trap = MDP([0, 0, 1], [0, 1, 0], [1, 0, 1], 1, [0, -3, 1], [False, True, False])
    with pytest.raises(exact.Unbounded):
        solve(paying_trap, 1)


@pytest.mark.parametrize("solve", [exact.policy_iteration, lambda mdp, gamma: exact.backward_induction(mdp, 5, gamma)])
def test_a_terminal_state_is_worth_nothing(solve):
    mdp = rltorch.make_mdp("cliff_walking")
    best = solve(mdp, 0.9)
    assert not mdp.acts[47]
    assert best.v[47] == rltorch.evaluate(mdp, best.policy, 0.9)[47] == 0
    assert not best.q[47].any()


@solvers
def test_textbook_problems(solve):
    assert solve(river_swim(), 0.95).v[[0, 5]].tolist() == approx([6137.931, 16795.559], abs=1e-3)
    assert solve(gambler(), 1).v[[50, 25]].tolist() == approx([0.4, 0.16])
    assert solve(car_rental(), 0.9).v[[0, 220]].tolist() == approx([421.4141, 574.9483], abs=1e-4)


def test_a_well_mixed_problem_is_never_factorised(monkeypatch):
    monkeypatch.delattr(inverses, "_factors")
    mdp = scattered(3000)
    best = exact.policy_iteration(mdp, 0.9999)
    torch.testing.assert_close(best.v, best.q.amax(1), rtol=1e-14, atol=0)
    assert best.error.max() < 1e-8


def test_ctrl_c_does_not_wait_for_a_factorisation(monkeypatch):
    released, finished = threading.Event(), threading.Event()

    def endless_factorisation(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        released.wait(30)
        finished.set()

    monkeypatch.setattr(inverses.linalg, "splu", endless_factorisation)
    with pytest.raises(KeyboardInterrupt):
        exact.policy_iteration(lake(desc=generate_random_map(32, 0.95, seed=0)), 0.99)
    assert threading.active_count() > 1
    assert not finished.is_set()
    released.set()
