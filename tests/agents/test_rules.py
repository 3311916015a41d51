"""Targets, behaviour policies and the update, against hand arithmetic."""

import math

import pytest
import torch
from helpers import trainer
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import MDP, Transition, fuse
from rltorch.agents.parts.explore import Boltzmann, EpsilonGreedy, UpperConfidence
from rltorch.fuse import rng

approx = pytest.approx
LONE_STATE = MDP([0], [0], [0], [1], [0], [False])


def learned(algo, row, legal=(0, 1, 2), next_action=0, seeds=1):
    """Q(0, 0) after one step of size 1 to state 1, whose values are `row`, with no reward and no discount."""
    mdp = MDP([0, *[1] * len(legal)], [0, *legal], 1, 1, 0, [False] + [True] * len(legal), actions=3)
    driver = trainer(algo=algo, env=mdp, gamma=1, seeds=seeds, **{"lr.alpha": 1, "explore.epsilon": 0.3}).driver
    table = driver.blueprint.agent.Q.whole
    table[:, 1] = torch.tensor(row)
    batch, agent = driver.batch(driver.copies)
    zero = torch.zeros(seeds, dtype=torch.int32)
    with batch.entered():
        t = Transition(zero, zero, zero.float(), zero + 1, zero > 0, zero > 0, zero + 1.0, zero + next_action)
        agent.learn(t, batch.random)
    return table[:, 0, ..., 0]


def test_targets_by_hand():
    assert learned("q_learning", [1.0, 5.0, 3.0]) == 5
    assert learned("expected_sarsa", [1.0, 5.0, 3.0]).item() == approx(0.1 * 1 + 0.8 * 5 + 0.1 * 3)
    assert learned("sarsa", [1.0, 5.0, 3.0], next_action=2) == 3


def test_double_q_values_its_own_choice_and_not_the_other_maximum():
    moved = learned("double_q", [[1.0, 5.0, 3.0], [9.0, -2.0, 7.0]], seeds=50)
    assert {tuple(row) for row in moved.tolist()} == {(-2, 0), (0, 1)}


def test_double_q_breaks_ties_at_random():
    first = learned("double_q", [[5.0, 5.0, 3.0], [1.0, 2.0, 9.0]], seeds=10_000)[:, 0]
    assert torch.bincount(first.int()).numpy() / 10_000 == approx([0.5, 0.25, 0.25], abs=0.02)


def test_illegal_values_are_never_read():
    assert learned("q_learning", [1.0, 99.0, 3.0], legal=(0, 2)) == 3
    assert learned("expected_sarsa", [1.0, 99.0, 3.0], legal=(0, 2)).item() == approx(0.15 * 1 + 0.85 * 3)


def test_ties_share_the_greedy_probability():
    probs = EpsilonGreedy(torch.tensor([[1.0, 1.0, 0.0, 0.0]]), None, torch.tensor(0.1)).probs()
    assert probs[0].tolist() == approx([0.475, 0.475, 0.025, 0.025])


def test_boltzmann_is_stable_and_greedy_at_zero():
    probs = Boltzmann(torch.tensor([[20.0, 19.0]] * 2), torch.tensor([0.1, 0.0])).probs()
    assert probs[0].tolist() == approx([0.9999546, 4.5398e-5], rel=1e-5)
    assert probs[1].tolist() == [1, 0]


def test_upper_confidence_tries_each_legal_action_and_then_adds_a_bonus():
    q, tried = torch.tensor([[1.0, 0.0, -math.inf]] * 2), torch.tensor([[3, 0, 0], [8, 1, 0]])
    hopes = UpperConfidence(q, tried, torch.tensor(2.0)).hopes()
    assert hopes[0].tolist()[1:] == [math.inf, -math.inf]
    assert hopes[1].tolist()[:2] == approx([1 + 2 * math.sqrt(math.log(10) / 8), 2 * math.sqrt(math.log(10))])


@given(
    st.lists(st.sampled_from([-math.inf, -1, 0, 0.5, 2]), max_size=7), st.sampled_from([0.0, 0.3, 1.0]), st.booleans()
)
def test_samples_follow_the_probabilities(values, level, soft):
    q = torch.tensor([[*values, 0.5]]).expand(40_000, -1)
    behaviour = Boltzmann(q, torch.tensor(level)) if soft else EpsilonGreedy(q, q > -math.inf, torch.tensor(level))
    actions = behaviour.sample(rng.Random(rng.Draws(torch.arange(len(q), dtype=torch.int32))))
    shares, probs = torch.bincount(actions, minlength=q.shape[1]) / len(q), behaviour.probs()[0]
    assert shares.tolist() == approx(probs.tolist(), abs=0.012)
    assert not shares[probs == 0].any()
    assert behaviour.expected_value()[0].item() == approx(float(probs @ q[0].clamp(min=-9)), abs=1e-6)


def test_taxi_masks_give_a_third_each():
    driver = trainer(seeds=1, env={"action_mask": True}).driver
    batch, agent = driver.batch(driver.copies)
    with batch.entered():
        assert agent.behaviour(torch.tensor([1])).probs()[0].tolist() == approx([1 / 3, 0, 1 / 3, 0, 1 / 3, 0])


@pytest.mark.parametrize(
    ("lr", "first", "second"),
    [
        ({"alpha": 0.5}, 2, 5),
        ({"name": "harmonic"}, 4, 5),
        ({"name": "polynomial", "power": 0.5}, 4, 4 + 4 * 0.25**0.5),
    ],
)
def test_copies_that_collide_move_once_toward_their_mean(lr, first, second):
    driver = trainer(env=LONE_STATE, lr=lr, seeds=1, num_envs=3).driver
    batch, agent = driver.batch(driver.copies)
    with batch.entered():
        agent.Q.update((0, 0), torch.tensor([1.0, 2.0, 9.0]))
        assert agent.Q.whole.item() == approx(first)
        agent.Q.update((0, 0), torch.tensor([8.0, 99.0, 99.0]), where=torch.tensor([True, False, False]))
        assert agent.Q.whole.item() == approx(second)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"explore.decay": "linear", "explore.final": 0.2, "steps": 100}, 1 - 0.8 * 20 / 80),
        ({"explore.decay": "linear", "explore.final": 0.2, "steps": 20}, 0.2),
        ({"explore.decay": "inverse_time"}, 1 / 21),
        ({"explore.decay": "inverse_time", "episodes": 50, "log_points": 1, "env.time_limit": 5}, 1 / 5),
        ({"explore.decay": "visits", "explore.power": 0.5}, 21**-0.5),
        ({"explore.decay": "exponential", "explore.rate": 0.9, "env.time_limit": 5}, 0.9**4),
        ({"explore.decay": "exponential", "explore.rate": 0.9, "explore.final": 0.7, "env.time_limit": 5}, 0.7),
    ],
)
def test_exploration_after_twenty_steps(keys, expected):
    driver = trainer(env=LONE_STATE, seeds=1, **{"explore.epsilon": 1}, **keys).driver
    fuse.EagerLoop(driver.step, driver.copies).advance(20)
    assert driver.exploration().item() == approx(expected, rel=1e-5)


def test_a_step_size_of_a_over_t_plus_b():
    result = rltorch.train(env=LONE_STATE, gamma=0, q_init=1, lr={"name": "inverse_time", "a": 2, "b": 3}, steps=3)
    assert result.q.unique().item() == approx((1 - 2 / 4) * (1 - 2 / 5) * (1 - 2 / 6))


def test_random_tables_are_uniform_and_belong_to_their_seed():
    keys = {"q_init": 5, "q_spread": 2, "steps": 1, "algo": "double_q"}
    result = rltorch.train(seeds=4, **keys)
    cells = result.tables["Q"][0][~result.visited[0]]
    assert (cells.min().item(), cells.mean().item(), cells.max().item()) == approx((3, 5, 7), abs=0.03)
    assert cells.std().item() == approx(4 / 12**0.5, abs=0.02)
    assert not torch.equal(result.q[0, 0], result.q[0, 1])
    assert torch.equal(rltorch.train(seeds=1, first_run=3, **keys).q[0, 0], result.q[0, 3])


@pytest.mark.parametrize(
    ("gamma", "lr"),
    [(0.9999, {"alpha": 0.1}), (0.999, {"alpha": 0.001}), (0.9999, {"name": "polynomial", "power": 0.1})],
)
def test_a_value_does_not_stall_short_of_a_distant_horizon(gamma, lr):
    result = rltorch.train(env=MDP([0], [0], [0], [1], [1], [False]), gamma=gamma, lr=lr, steps=2e7, seeds=1)
    assert result.q.item() == approx(1 / (1 - gamma), rel=1e-3)


@pytest.mark.parametrize("keys", [{"algo": "mc_eval"}, {"lr": "harmonic"}])
def test_a_long_average_does_not_drift(keys):
    gamble = MDP(0, 0, 0, [0.99, 0.01], [100, 0], True)
    result = rltorch.train(env=gamble, steps=2_000_000, seeds=4, **keys)
    assert result.metrics["start_value"].numpy() == approx(result.metrics["online_return"].numpy(), rel=1e-4)


def test_a_tiny_step_size_reaches_its_target_alone_and_in_a_grid():
    keys = {"env": MDP([0], [0], [0], [1], [100], [True]), "steps": 300_000, "seeds": 1}
    tiny, large, both = (rltorch.train(lr={"alpha": alpha}, **keys).q for alpha in (1e-4, 0.01, [1e-4, 0.01]))
    assert tiny.item() == approx(100, rel=1e-6)
    assert torch.equal(both, torch.cat([tiny, large]))


def test_fractional_rewards_add_up():
    result = rltorch.train(env=MDP([0], [0], [0], [1], [0.1], [True]), steps=10**6, seeds=1, log_points=1)
    assert result.metrics["online_return"].item() == approx(0.1, rel=1e-6)


def test_the_late_return_covers_the_last_tenth_whatever_the_log_points():
    few, many = (rltorch.train(env="cliff_walking", steps=5000, seeds=4, log_points=n) for n in (1, 10))
    assert torch.equal(few.metrics["late_return"], many.metrics["late_return"])
    assert few.metrics["late_return"].numpy() == approx(many.curves["online_return"].y[..., -1].numpy())
