"""Solvers and grades against exact arithmetic, on every policy of small random MDPs."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from rltorch import MDP, exact

ALMOST_ONE = 1 - Fraction(1, 10**220)  # values at gamma 1 are limits, and this is as good as there
INFINITE = 10**120
GAMMAS = [0, 0.5, 0.99, 1 - 1e-6, 1 - 1e-12, 1, 1, 1]
SEEDS = range(70)


def wild(rng, count):
    """Probabilities and rewards across 20 orders of magnitude."""
    weights = 10 ** np.where(rng.random(count) < 0.5, rng.uniform(-20, 0, count), rng.uniform(-1, 0, count))
    return weights / weights.sum(), rng.choice([-1, -1, 0, 1], count) * 10 ** rng.uniform(-10, 10, count)


def tied(rng, count):
    """Few distinct numbers, so that actions tie and loops break even."""
    return [[1], [0.5, 0.5], [0.5, 0.25, 0.25]][count - 1], rng.choice([-1, -1, 0, 0, 1], count)


def draw(seed, numbers, ends=None):
    rng = np.random.default_rng(seed)
    states, most = rng.integers(1, 5), rng.integers(1, 4)
    ends = rng.choice([0, 0.2, 0.4]) if ends is None else ends
    outcomes = []
    for state, action in itertools.product(range(states), range(2)):
        count = rng.integers(1, most + 1)
        for p, reward in zip(*numbers(rng, count), strict=True):
            outcomes.append((state, action, rng.integers(states), p, reward, rng.random() < ends))
    return MDP(*np.array(outcomes).T, start=np.full(states, 1 / states)), GAMMAS[rng.integers(len(GAMMAS))]


class Exactly:
    """The MDP in fractions, with probabilities that sum to exactly 1."""

    def __init__(self, mdp, restart=False):
        n = self.states = mdp.n_states
        self.flow, self.reward, self.stake = (np.full((n, 2, *shape), Fraction(0)) for shape in ([n], [], []))
        columns = (mdp.pair, mdp.next_state, mdp.probability, mdp.reward, mdp.terminated)
        for pair, to, p, reward, ends in zip(*(column.tolist() for column in columns), strict=True):
            p = Fraction(p) / sum(map(Fraction, mdp.probability[mdp.pair == pair].tolist()))
            self.reward[divmod(pair, 2)] += p * Fraction(reward)
            self.stake[divmod(pair, 2)] += p * abs(Fraction(reward))
            if not ends:
                self.flow[(*divmod(pair, 2), to)] += p
            elif restart:
                self.flow[divmod(pair, 2)] += p / n
        self.policies = list(itertools.product(range(2), repeat=n))

    def values(self, policy, gamma):
        """The values of the rewards, and of their sizes, by Gauss-Jordan elimination."""
        chosen = np.arange(self.states), list(policy)
        matrix = np.eye(self.states, dtype=object) - (ALMOST_ONE if gamma == 1 else Fraction(gamma)) * self.flow[chosen]
        rows = np.column_stack([matrix, self.reward[chosen], self.stake[chosen]])
        for i in range(self.states):
            pivot = rows[i] / rows[i, i]
            rows -= np.outer(rows[:, i], pivot)
            rows[i] = pivot
        return rows[:, -2], rows[:, -1]

    def gains(self, policy):
        return [x * (1 - ALMOST_ONE) for x in self.values(policy, 1)]

    def induction(self, horizon, gamma, policy_at=None, reward=None):
        v = np.full(self.states, Fraction(0))
        for step in reversed(range(horizon)):
            q = (self.reward if reward is None else reward) + Fraction(gamma) * self.flow.dot(v)
            v = q.max(1) if policy_at is None else q[np.arange(self.states), list(policy_at(step))]
        return v


def assert_within(found, error, truth):
    for x, bound, right in zip(found.tolist(), error.tolist(), truth, strict=True):
        if abs(right) > INFINITE:
            assert x == math.copysign(math.inf, right)
        else:
            assert abs(Fraction(x) - right) <= bound + 1e-100


def finite_sizes(sizes):
    """An endless loop that breaks even has rewards of infinite size in all. Those are all near 1 here."""
    return np.array([100.0 if size > INFINITE else float(size) for size in sizes])


kinds = pytest.mark.parametrize("numbers", [wild, tied])
seeds = pytest.mark.parametrize("seed", SEEDS)


@kinds
@seeds
def test_optima_and_values(seed, numbers):
    mdp, gamma = draw(seed, numbers)
    truth = Exactly(mdp)
    values = {policy: truth.values(policy, gamma) for policy in truth.policies}
    scores = exact.Scorer(mdp, 5)(torch.tensor(truth.policies), gamma)
    for (policy, (v, sizes)), score in zip(values.items(), scores.value, strict=True):
        found, slack = exact.evaluate(mdp, torch.tensor(policy), gamma).numpy(), 1e-11 * finite_sizes(sizes)
        if np.isnan(score):  # it may gain without limit, and may lose without limit
            assert np.isnan(found).any() or (v.min() < -INFINITE and v.max() > INFINITE)
            continue
        assert_within(found, slack, v)
        assert_within(score[None], slack.max(keepdims=True), [v.mean()])

    best = np.max([v for v, _ in values.values()], axis=0)
    for method in (exact.policy_iteration, exact.value_iteration):
        try:
            solution = method(mdp, gamma)
        except exact.Unbounded:
            assert np.abs(best).max() > INFINITE or not (scores.value < np.inf).all()
            continue
        assert_within(solution.v, solution.error, best)
        attained, sizes = values[tuple(solution.policy.tolist())]
        assert_within(solution.v, 1e-8 * finite_sizes(sizes), attained)
        # A value of 0 may tie with that of a policy whose rewards cancel.
        scale = np.max([finite_sizes(x) for _, x in values.values()]) if numbers is tied else finite_sizes(sizes)
        assert (solution.error.numpy() <= 1e-6 * scale + 1e-100).all()
        assert (scores.value <= solution.value + 1e-11 * finite_sizes(sizes).max() + 1e-100).all()


@kinds
@seeds
def test_horizons_and_totals(seed, numbers):
    mdp, gamma = draw(seed, numbers)
    truth, horizon = Exactly(mdp), [1, 3, 9][seed % 3] if numbers is wild else [2, 40, 150][seed % 3]
    gamma = gamma if gamma in (0, 0.5) else 1
    plan = exact.backward_induction(mdp, horizon, gamma)
    size = float(truth.induction(horizon, 1, reward=truth.stake).max())
    assert_within(plan.v, plan.error, truth.induction(horizon, gamma))
    assert plan.error.max() <= 1e-10 * size + 1e-100
    followed = truth.induction(horizon, gamma, lambda step: plan.policy_at(step).tolist())
    assert_within(plan.v, np.full(mdp.n_states, 1e-11 * size), followed)

    bound = exact.best_return(mdp, horizon)
    assert bound == pytest.approx(float(truth.induction(horizon, 1).mean()), abs=1e-12 * size)
    totals = exact.Scorer(mdp, horizon)(torch.tensor(truth.policies), gamma).total
    assert (totals <= bound + 1e-12 * size).all()
    policy = seed % len(totals)
    right = truth.induction(horizon, 1, lambda step: truth.policies[policy]).mean()
    assert totals[policy] == pytest.approx(float(right), abs=1e-12 * size)


@kinds
@seeds
def test_gains(seed, numbers):
    mdp, gamma = draw(seed, numbers, ends=0 if seed % 3 else 0.2)
    truth = Exactly(mdp, restart=True)
    gains = {policy: truth.gains(policy) for policy in truth.policies}
    best = exact.average_reward(mdp)
    assert_within(best.gain, best.error, np.max([gain for gain, _ in gains.values()], axis=0))
    attained, sizes = gains[tuple(best.policy.tolist())]
    assert_within(best.gain, 1e-9 * finite_sizes(sizes), attained)

    scores = exact.Scorer(mdp, 100)(torch.tensor(truth.policies), gamma).gain
    if mdp.terminated.any():
        assert np.isnan(scores).all()
        return
    for (gain, sizes), score in zip(gains.values(), scores, strict=True):
        slack = 1e-11 * finite_sizes(sizes).max(keepdims=True)
        assert_within(score[None], slack, [gain.mean()])
        assert score <= best.value + best.error.max().item() + slack + 1e-100
