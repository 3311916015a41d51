"""The built-in problems against values worked out elsewhere."""

import numpy as np
import pytest
import torch
from helpers import assert_mean

import rltorch
from rltorch import exact
from rltorch.envs.finite import blackjack
from rltorch.envs.tasks import bandit, garnet


@pytest.mark.parametrize(
    ("env", "fingerprint"),
    [
        ("gridworld", "c91c10ca690aae37"),
        ("windy_gridworld", "719479eee0660354"),
        ("noisy_grid", "f9791671e1a54577"),
        ("airline", "af3c021b0a46eddb"),
        ("maximization_bias", "33ecf1c1b3f830b2"),
        ("blackjack", "0adbdd09336b8687"),
        ({"name": "gridworld", "map": ["S.X.", "..XG", "S...", "XXX.", ".X.G"]}, "1d7bcc337f3a38f1"),
        ({"name": "gridworld", "map": ["S.X.", "..XG", " s... "], "blocked": "stay"}, "56f664b50a615425"),
    ],
)
def test_the_models_of_release_0_1_are_unchanged(env, fingerprint):
    assert rltorch.make_mdp(env).fingerprint() == fingerprint


@pytest.mark.parametrize(("size", "left"), [(5, 0), (19, -1)])
def test_random_walk(size, left):
    solution = rltorch.solve({"name": "random_walk", "size": size, "left_reward": left})
    assert solution.v[1:-1].tolist() == pytest.approx(np.linspace(left, 1, size + 2)[1:-1].tolist())
    assert solution.value == pytest.approx((left + 1) / 2)


def test_dyna_maze():
    mdp = rltorch.make_mdp("dyna_maze")
    assert rltorch.solve("dyna_maze").value == pytest.approx(0.95**13)
    mdp.reward.fill_(1)
    walk = mdp.at_start(rltorch.evaluate(mdp, exact.random_policy(mdp), 1))
    assert walk.item() == pytest.approx(868.7, abs=0.05)


@pytest.mark.parametrize(
    ("env", "step", "lengths"), [("blocking_maze", 1000, (10, 16)), ("shortcut_maze", 3000, (16, 10))]
)
def test_changing_mazes(env, step, lengths):
    mdp = rltorch.make_mdp(env)
    assert mdp.later[0] == step
    values = [exact.policy_iteration(each, 0.95).value for each in (mdp, mdp.later[1])]
    assert values == pytest.approx([0.95 ** (length - 1) for length in lengths])


@pytest.mark.parametrize(
    ("env", "values", "tolerance"),
    [
        ("river_swim", {0: 6137.931, 5: 16795.559}, 5e-4),
        ({"name": "river_swim", "variant": "osband"}, {0: 4.669300, 5: 9.473156}, 5e-7),
        ("gambler", {50: 0.4, 25: 0.16}, 1e-9),
        ("car_rental", {0: 421.4141, 220: 574.9483}, 5e-5),
    ],
)
def test_optimal_values(env, values, tolerance):
    assert rltorch.solve(env).v[list(values)].tolist() == pytest.approx(list(values.values()), abs=tolerance)


@pytest.mark.parametrize(("env", "gain"), [("access_control", 2.747642), ("river_swim", 668.807)])
def test_optimal_gains(env, gain):
    assert exact.average_reward(rltorch.make_mdp(env)).gain[0].item() == pytest.approx(gain, rel=1e-6)


def test_blackjack_from_a_soft_13():
    mdp = rltorch.make_mdp("blackjack_hand")
    value = mdp.at_start(rltorch.evaluate(mdp, blackjack.sticking_from(20), 1))
    assert value.item() == pytest.approx(-0.277204, abs=5e-7)


def test_each_seed_has_its_own_arms():
    bandits = [bandit.build(seed) for seed in range(200)]
    assert_mean([mdp.reward.max() for mdp in bandits], 1.538753)  # the mean of the largest of ten normals
    assert bandits[7].fingerprint() == bandit.build(7).fingerprint()
    assert rltorch.solve(bandits[7], 1).value == pytest.approx(bandits[7].reward.max().item())
    assert bandits[7].noise.tolist() == [1] * 10


def test_each_pair_of_a_garnet_branches_to_different_states():
    mdp = garnet.build(3, states=6, actions=2, branching=4)
    assert torch.equal(mdp.pair, torch.arange(12).repeat_interleave(4))
    assert {len(set(row)) for row in mdp.next_state.view(12, 4).tolist()} == {4}
    assert mdp.fingerprint() == garnet.build(3, 6, 2, 4).fingerprint() != garnet.build(4, 6, 2, 4).fingerprint()


@pytest.mark.parametrize(
    ("env", "message"),
    [({"name": "garnet", "states": 2}, "at most env.states=2"), ({"name": "blackjack_hand", "total": 8}, "ace as 11")],
)
def test_keys_that_do_not_fit_together(env, message):
    with pytest.raises(rltorch.UserError, match=message):
        rltorch.make_mdp(env)
