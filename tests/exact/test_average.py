import pytest
import torch
from exact.problems import access_control, lock, river_swim, scattered

import rltorch
from rltorch import MDP, exact

approx = pytest.approx


def test_reference_gains():
    assert exact.average_reward(river_swim()).value == approx(668.807, abs=1e-3)
    assert exact.average_reward(access_control()).value == approx(2.747642, abs=1e-6)


def test_episodes_follow_one_another():
    assert exact.average_reward(rltorch.make_mdp("noisy_grid")).value == approx(0.2)
    assert exact.average_reward(lock(1000, wrong_ends=True)).value == approx(1 / 1000)


def test_each_state_has_its_own_gain():
    # State 0 can take 100 and a loop of 1, or a fair chance of the loops of 1 and 4.
    mdp = MDP([0, 0, 0, 1, 2], [0, 1, 1, 0, 0], [1, 1, 2, 1, 2], [1, 0.5, 0.5, 1, 1], [100, 0, 0, 1, 4], False)
    best = exact.average_reward(mdp)
    assert best.gain.tolist() == approx([2.5, 1, 4])
    assert best.bias.tolist() == approx([-2.5, 0, 0])
    assert best.policy[0] == 1


def test_a_long_river_whose_start_is_almost_never_seen_again():
    assert exact.average_reward(river_swim(1000)).value == approx(exact.average_reward(river_swim(40)).value)


@pytest.mark.parametrize("states", [20, 1000])
def test_the_bias_is_the_limit_of_discounted_values(states):
    mdp, gamma = scattered(states), 1 - 2**-24
    best, discounted = exact.average_reward(mdp), exact.policy_iteration(mdp, gamma)
    torch.testing.assert_close(best.q, discounted.q - best.gain[:, None] / (1 - gamma), atol=1e-5, rtol=0)
    torch.testing.assert_close(best.bias, best.q.amax(1))
