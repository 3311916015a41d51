"""The planners, the variants of Q-learning and the actor-critic, against scalar versions of their pseudo-code.

Each agent logs its transitions and its draws, and the scalar version is fed the same.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import random_mdp

import rltorch
from rltorch.config import plugins

MDP = random_mdp(5, states=9, ends=0.08)
LEGAL = MDP.legal.numpy()
STEPS, SEEDS = 300, 3
GAMMA, ALPHA, START = np.float32(0.9), np.float32(0.3), 0.5


class Step(NamedTuple):
    s: int
    a: int
    r: np.float32
    s2: int
    terminated: int
    truncated: int
    a2: int


class Spy:
    """Stands in for an agent's `random`, and logs what it draws."""

    def __init__(self, random, agent):
        self.random, self.agent, self.trust = random, agent, random.trust

    def logged(self, draw):
        self.agent.draws[self.agent.drawn.value] = draw
        self.agent.drawn.value += 1
        return draw

    def integer(self, n):
        return self.logged(self.random.integer(n))

    def argmax(self, values):
        return self.logged(self.random.argmax(values))


def logging(algo):
    class Logging(plugins.find("algo", algo)):
        def setup(self, states, actions):
            super().setup(states, actions)
            self.steps = rltorch.Array(STEPS, len(Step._fields))
            self.draws, self.drawn = rltorch.Array(10 * STEPS, dtype=int), rltorch.Array(dtype=int)

        def learn(self, t, random):
            fields = [*t[:6], t.next_action if self.chooses_first else t.action]
            self.steps[self.clock.steps - 1] = torch.stack([field.float() for field in fields], -1)
            super().learn(t, Spy(random, self))

    return Logging


class Table:
    """In float32, since the order of a queue hangs on the last bit."""

    def __init__(self, lr, *shape):
        self.lr, self.cells, self.visits = lr, np.full(shape, START, np.float32), Counter()

    def __getitem__(self, index):
        return self.cells[index]

    def alpha(self, cell):
        self.visits[cell] += 1
        return ALPHA if self.lr == "constant" else 1 / np.float32(self.visits[cell])

    def move(self, cell, target):
        self.cells[cell] += self.alpha(cell) * (target - self.cells[cell])


def target(q, r, s2, terminated):
    return r if terminated else r + GAMMA * q[s2][LEGAL[s2]].max()


def dyna_q(steps, draws, lr, planning_steps, kappa=0):
    q, model, tried = Table(lr, *LEGAL.shape), {}, Counter()
    for now, t in enumerate(steps, 1):
        q.move((t.s, t.a), target(q, t.r, t.s2, t.terminated))
        model.setdefault(t.s, {})[t.a] = t.r, t.s2, t.terminated
        tried[t.s, t.a] = now
        for a in np.flatnonzero(LEGAL[t.s]) if kappa else ():
            model[t.s].setdefault(a, (0, t.s, False))
        for _ in range(planning_steps):
            s = list(model)[next(draws)]
            a = list(model[s])[next(draws)]
            r, s2, terminated = model[s][a]
            q.move((s, a), target(q, r + kappa * (now - tried[s, a]) ** 0.5, s2, terminated))
    return {"Q": q.cells}


def prioritized_sweeping(steps, draws, lr, planning_steps, theta):
    q, model, queue = Table(lr, *LEGAL.shape), {}, {}

    def prioritize(pair):
        if (priority := abs(target(q, *model[pair]) - q[pair])) > theta:
            queue[pair] = max(priority, queue.get(pair, 0))

    for t in steps:
        model[t.s, t.a] = t.r, t.s2, t.terminated
        prioritize((t.s, t.a))
        for _ in range(planning_steps):
            if not queue:
                break
            first = max(sorted(queue), key=queue.get)
            del queue[first]
            q.move(first, target(q, *model[first]))
            for pair, (_, s2, terminated) in model.items():
                if s2 == first[0] and not terminated:
                    prioritize(pair)
    return {"Q": q.cells}


def maxmin_q(steps, draws, lr, tables):
    q = Table(lr, len(LEGAL), tables, LEGAL.shape[1])
    for t in steps:
        q.move((t.s, next(draws), t.a), target(q.cells.min(1), t.r, t.s2, t.terminated))
    return {"Q": q.cells}


def speedy_q(steps, draws, lr):
    q = Table(lr, *LEGAL.shape)
    previous = q.cells.copy()
    for t in steps:
        pair, alpha = (t.s, t.a), q.alpha((t.s, t.a))
        now, before = (target(table, t.r, t.s2, t.terminated) for table in (q, previous))
        previous[pair] = q[pair]
        q.cells[pair] += alpha * (before - q[pair]) + (1 - alpha) * (now - before)
    return {"Q": q.cells}


def weighted_double_q(steps, draws, lr, c):
    q = Table(lr, len(LEGAL), 2, LEGAL.shape[1])
    for t in steps:
        one, best, worst, future = next(draws), next(draws), next(draws), 0
        if not t.terminated:
            u, v, legal = q[t.s2, one], q[t.s2, 1 - one], LEGAL[t.s2]
            assert legal[[best, worst]].all()
            assert (u[best], u[worst]) == pytest.approx((u[legal].max(), u[legal].min()), abs=1e-5)
            beta = abs(v[best] - v[worst]) / (c + abs(v[best] - v[worst])) if c else 1
            future = beta * u[best] + (1 - beta) * v[best]
        q.move((t.s, one, t.a), t.r + GAMMA * future)
    return {"Q": q.cells}


def qv(steps, draws, lr):
    q, v = Table(lr, *LEGAL.shape), Table(lr, len(LEGAL))
    for t in steps:
        worth = t.r if t.terminated else t.r + GAMMA * v[t.s2]
        q.move((t.s, t.a), worth)
        v.move(t.s, worth)
    return {"Q": q.cells, "V": v.cells}


def differential_sarsa(steps, draws, lr, beta):
    q, gain = Table(lr, *LEGAL.shape), 0
    for now, t in enumerate(steps, 1):
        delta = t.r - gain + q[steps[now].s if t.terminated else t.s2, t.a2] - q[t.s, t.a]
        gain += beta * delta
        q.cells[t.s, t.a] += q.alpha((t.s, t.a)) * delta
    return {"Q": q.cells, "gain": gain}


def actor_critic(steps, draws, lr, beta):
    h, v = np.full(LEGAL.shape, START), Table(lr, len(LEGAL))
    for t in steps:
        delta = t.r + (0 if t.terminated else GAMMA * v[t.s2]) - v[t.s]
        v.cells[t.s] += v.alpha(t.s) * delta
        pi = np.exp(h[t.s]) * LEGAL[t.s]
        h[t.s] -= beta * delta * pi / pi.sum()
        h[t.s, t.a] += beta * delta
    return {"H": h, "V": v.cells}


@pytest.mark.parametrize(
    ("scalar", "lr", "fields"),
    [
        (dyna_q, "harmonic", {"planning_steps": 3}),
        (dyna_q, "constant", {"planning_steps": 3, "kappa": 0.1}),
        (prioritized_sweeping, "constant", {"planning_steps": 2, "theta": 0.0001}),
        (prioritized_sweeping, "harmonic", {"planning_steps": 4, "theta": 0.7}),
        (maxmin_q, "constant", {"tables": 3}),
        (speedy_q, "harmonic", {}),
        (speedy_q, "constant", {}),
        (weighted_double_q, "constant", {"c": 0.5}),
        (weighted_double_q, "harmonic", {"c": 0}),
        (qv, "harmonic", {}),
        (differential_sarsa, "constant", {"beta": 0.05}),
        (actor_critic, "constant", {"beta": 0.2}),
    ],
    ids=lambda case: getattr(case, "__name__", str(case)),
)
def test_an_agent_equals_its_pseudo_code(scalar, lr, fields, monkeypatch):
    monkeypatch.setattr("rltorch.training.trial.checksum", lambda *_: "logging")  # whose eager steps are slow
    keys = {f"algo.{name}": value for name, value in fields.items()} | {"env.time_limit": 7}
    keys |= {"lr": lr} | ({"lr.alpha": 0.3} if lr == "constant" else {})
    result = rltorch.train(
        algo=logging(scalar.__name__), env=MDP, gamma=0.9, q_init=START, steps=STEPS, seeds=SEEDS, log_points=1, **keys
    )
    assert result.backend == "fused"
    assert not LEGAL.all()
    for seed in range(SEEDS):
        tables = {name: table[0, seed].numpy() for name, table in result.tables.items()}
        steps = [Step(int(s), int(a), r, *map(int, rest)) for s, a, r, *rest in tables["steps"]]
        assert {(t.terminated, t.truncated) for t in steps} >= {(0, 0), (0, 1), (1, 0)}
        assert all(LEGAL[t.s, t.a] for t in steps)
        for name, expected in scalar(steps, iter(tables["draws"].tolist()), lr, **fields).items():
            np.testing.assert_allclose(tables[name], expected, rtol=1e-4, atol=1e-4)
