"""Targets, behaviour policies and the update, against hand arithmetic."""

import math

import pytest
import torch
from helpers import learner
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import MDP, fuse
from rltorch.algos import targets
from rltorch.algos.explore import Boltzmann, EpsilonGreedy, masked
from rltorch.algos.table import Table
from rltorch.config.schema import Lr
from rltorch.fuse import rng

approx = pytest.approx


def next_state(q, epsilon=0.1, legal=None, updated=None, other=None, batch=1):
    q, legal, updated, other = (None if x is None else torch.tensor([x] * batch) for x in (q, legal, updated, other))
    q, draws = masked(q, legal), rng.Draws(torch.arange(batch, dtype=torch.int32))
    return targets.NextState(
        q, updated, other, targets.Params(), EpsilonGreedy(q, legal, torch.full([batch], epsilon)), draws
    )


def test_targets_by_hand():
    nxt = next_state([1.0, 5.0, 3.0], epsilon=0.3)
    assert targets.q_learning(nxt) == 5
    assert targets.expected_sarsa(nxt).item() == approx(0.1 * 1 + 0.8 * 5 + 0.1 * 3)
    assert not nxt.committed
    assert targets.sarsa(nxt) == nxt.q[0, nxt.action]
    assert nxt.committed


def test_double_q_values_its_own_choice_and_not_the_other_maximum():
    assert targets.double_q(next_state([0.0] * 3, updated=[1.0, 5.0, 3.0], other=[9.0, -2.0, 7.0])) == -2


def test_double_q_breaks_ties_at_random():
    nxt = next_state([0.0] * 3, updated=[5.0, 5.0, 3.0], other=[0.0, 1.0, 9.0], batch=10_000)
    assert targets.double_q(nxt).mean().item() == approx(0.5, abs=0.02)


def test_illegal_values_are_never_read():
    nxt = next_state([1.0, 99.0, 3.0], epsilon=0.5, legal=[True, False, True])
    assert (targets.q_learning(nxt).item(), targets.expected_sarsa(nxt).item()) == (3, 0.25 * 1 + 0.75 * 3)


def test_ties_share_the_greedy_probability():
    assert next_state([1.0, 1.0, 0.0, 0.0]).probs[0].tolist() == approx([0.475, 0.475, 0.025, 0.025])


def test_boltzmann_is_stable_and_greedy_at_zero():
    probs = Boltzmann(torch.tensor([[20.0, 19.0]] * 2), None, torch.tensor([0.1, 0.0])).probs()
    assert probs[0].tolist() == approx([0.9999546, 4.5398e-5], rel=1e-5)
    assert probs[1].tolist() == [1, 0]


@given(
    st.lists(st.sampled_from([-math.inf, -1, 0, 0.5, 2]), max_size=7),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([EpsilonGreedy, Boltzmann]),
)
def test_samples_follow_the_probabilities(values, level, kind):
    q = torch.tensor([[*values, 0.5]]).expand(40_000, -1)
    behaviour = kind(q, q > -math.inf, torch.full([len(q)], float(level)))
    actions = behaviour.sample(rng.Draws(torch.arange(len(q), dtype=torch.int32)).bits(rng.Purpose.ACTION))
    shares, probs = torch.bincount(actions, minlength=q.shape[1]) / len(q), behaviour.probs()[0]
    assert shares.tolist() == approx(probs.tolist(), abs=0.012)
    assert not shares[probs == 0].any()
    assert behaviour.expected_value()[0].item() == approx(float(probs @ q[0].clamp(min=-9)), abs=1e-6)


def test_taxi_masks_give_a_third_each():
    built = learner(seeds=1, env={"action_mask": True})
    c = built.copies
    probs = built.view(c, c.tally, c.place._replace(state=torch.tensor([1])), c.stream.at(c.tally.steps)).probs
    assert probs[0].tolist() == approx([1 / 3, 0, 1 / 3, 0, 1 / 3, 0])


@pytest.mark.parametrize(
    ("schedule", "rate", "second"),
    [("constant", 0.5, 5.0), ("harmonic", 0.0, 5.0), ("polynomial", 0.5, 4 + 4 * 0.25**0.5)],
)
def test_copies_that_collide_move_once_toward_their_mean(schedule, rate, second):
    table, zero = Table(torch.zeros(1), 1, 1, Lr(schedule, (rate,)), shared=True), torch.zeros(3, dtype=torch.int32)
    table.learn((zero, zero, zero), torch.tensor([1.0, 2.0, 9.0]), torch.full([3], rate))
    assert table.values.item() == approx(2 if schedule == "constant" else 4)
    table.learn(
        (zero, zero, zero), torch.tensor([8.0, 99.0, 99.0]), torch.full([3], rate), torch.tensor([True, False, False])
    )
    assert table.values.item() == approx(second)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"explore.decay": "linear", "explore.final": 0.2, "steps": 100}, 1 - 0.8 * 20 / 80),
        ({"explore.decay": "linear", "explore.final": 0.2, "steps": 20}, 0.2),
        ({"explore.decay": "inverse_time"}, 1 / 21),
        ({"explore.decay": "inverse_time", "episodes": 50, "env.time_limit": 5}, 1 / 5),
        ({"explore.decay": "visits", "explore.power": 0.5}, 21**-0.5),
    ],
)
def test_exploration_after_twenty_steps(keys, expected):
    lone_state = MDP([0], [0], [0], [1], [0], [False])
    built = learner(env=lone_state, seeds=1, **{"explore.epsilon": 1}, **keys)
    fuse.EagerLoop(built.step, built.copies).advance(20)
    c = built.copies
    assert built.exploration(c, c.tally, c.place.state).item() == approx(expected, rel=1e-5)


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
