import numpy as np
import pytest
import torch
from exact.problems import river_swim, scattered
from helpers import maze

import rltorch
from rltorch import MDP, exact
from rltorch.exact import horizon as module

approx = pytest.approx


@pytest.mark.parametrize(
    ("env", "horizon", "bound"),
    [
        ("taxi", 200, 7.93),
        ("frozen_lake", 100, 0.744190),
        ("frozen_lake_8x8", 200, 0.913220),
        ("frozen_lake_8x8", 100, 0.640719),
        ("cliff_walking", 1000, -13),
        ("cliff_walking", 5, -5),
    ],
)
def test_reference_bounds(env, horizon, bound):
    mdp = rltorch.make_mdp(env)
    assert exact.best_return(mdp, horizon) == approx(bound, abs=1e-6)
    assert exact.backward_induction(mdp, horizon).value == approx(bound, abs=1e-6)


def test_one_state_that_pays_one():
    mdp = MDP([0], [0], [0], [1], [1], [False])
    assert exact.backward_induction(mdp, 3, 0.9).value == approx(2.71)
    assert exact.backward_induction(mdp, 3).value == 3


def test_the_policy_depends_on_the_time_left():
    plan = exact.backward_induction(river_swim(), 10**9)
    assert plan.value == approx(668.807e9, rel=1e-6)
    assert plan.iterations < 2000
    assert [plan.policy_at(step)[0] for step in (0, 10**8, 10**9 - 1)] == [1, 1, 0]


def test_separate_loops_of_different_periods_are_skipped():
    # Rings of 2 and 3 states, which pay 1 and 2 a lap.
    mdp = MDP(range(5), 0, [1, 0, 3, 4, 2], 1, [1, 0, 2, 0, 0], False)
    plan = exact.backward_induction(mdp, 6 * 10**8 + 1)
    assert plan.v.tolist() == [3e8 + 1, 3e8, 4e8 + 2, 4e8, 4e8]
    assert plan.iterations < 200


def test_a_choice_that_pays_only_late_is_not_skipped():
    mdp = MDP(0, [0, 1], 0, 1, [-1, -500], [False, True])
    assert [exact.best_return(mdp, horizon) for horizon in (499, 501, 10**9)] == [-499, -500, -500]


@pytest.mark.parametrize("outcomes", [1, 2])
def test_following_the_plan_earns_its_value(outcomes):
    mdp, v = scattered(12, outcomes), torch.zeros(12)
    plan = exact.backward_induction(mdp, 1001)
    for step in reversed(range(1001)):
        v = exact.q_from_v(mdp, v, 1)[range(12), plan.policy_at(step)]
    assert plan.iterations < 1001
    torch.testing.assert_close(v, plan.v, rtol=1e-11, atol=0)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("horizon", [2, 30, 300])
def test_a_maze_needs_no_sweeps(monkeypatch, gamma, horizon):
    mdp = rltorch.make_mdp({"name": "gridworld", "map": maze(15, 0)})
    swept = exact.backward_induction(mdp, horizon, gamma)
    monkeypatch.setattr(module, "MANY_BACKUPS", 0)
    plan = exact.backward_induction(mdp, horizon, gamma)
    assert plan.iterations == 1
    torch.testing.assert_close(plan.q, swept.q)


@pytest.mark.parametrize("seed", range(40))
def test_the_shortcut_is_taken_only_where_it_is_right(monkeypatch, seed):
    rng, pair = np.random.default_rng(seed), np.arange(12)
    ends = rng.random(12) < 0.25
    rewards = np.where(ends, rng.integers(-9, 9, 12), -rng.integers(seed % 2, 2 + seed % 3, 12))
    mdp = MDP(pair // 2, pair % 2, rng.integers(6, size=12), 1, rewards, ends, start=np.full(6, 1 / 6))
    horizon, gamma = int(rng.integers(1, 12)), rng.choice([0.7, 1])
    swept = exact.backward_induction(mdp, horizon, gamma)
    monkeypatch.setattr(module, "MANY_BACKUPS", 0)
    torch.testing.assert_close(exact.backward_induction(mdp, horizon, gamma).q, swept.q)


@pytest.mark.parametrize("horizon", [0, -1, 2.5, None])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(rltorch.UserError, match="whole number"):
        exact.backward_induction(river_swim(), horizon)
