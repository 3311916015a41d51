"""Discovered models are the right ones."""

# ruff: noqa: NPY002
import itertools
import random
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from random import choice
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
import torch
from envs.programs import Corridor, Noughts, Shop, Template, load, table
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rltorch
from rltorch.envs.gym import discovery
from rltorch.envs.gym.real_play import disagreement

approx = pytest.approx


def model(env, **keys):
    problem = load(env, **keys)
    assert problem.mdp is not None, problem.why
    return problem.mdp


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("Taxi-v4", {"is_rainy": True}), ("FrozenLake8x8-v1", {}), ("CliffWalking-v1", {"is_slippery": True})],
)
def test_toy_text_models_equal_their_tables(name, kwargs):
    known = model(name, kwargs=kwargs)
    found = model(lambda: gymnasium.Wrapper(gymnasium.make(name, **kwargs).unwrapped), time_limit=known.time_limit)
    rows = table(known)
    assert table(found) == {pair: approx(rows[pair]) for pair in table(found)}
    assert {state for state, _ in table(found)} == set(rltorch.exact.reachable(known).nonzero()[:, 0].tolist())
    assert found.start.tolist() == approx(known.start.tolist())
    assert (found.time_limit, found.seen_as) == (known.time_limit, None)


def test_the_optima_of_a_shop_and_of_tic_tac_toe():
    assert rltorch.solve(Shop, 0.95).value == approx(179.408990, abs=1e-6)
    noughts = model(Noughts, action_mask=True)
    assert int(noughts.legal.any(1).sum()) == 2423
    assert rltorch.solve(noughts, 1).value == approx(0.994792, abs=1e-6)


def test_a_hidden_flag_gives_extra_states():
    kwargs = {"is_rainy": True, "fickle_passenger": True}
    problem = load("Taxi-v4", kwargs=kwargs)
    assert (problem.partial, problem.observations.size, problem.mdp.n_states > 500) == (True, 500, True)
    assert problem.mdp.seen_as[:500].tolist() == list(range(500))
    assert rltorch.solve(problem.mdp, 0.99).value == approx(2.907055, abs=1e-6)
    assert problem.identity == load("Taxi-v4", kwargs=kwargs, model="live").identity


def test_the_template_redraws_its_target():
    mdp = model(Template, kwargs={"size": 4})
    assert mdp.start[mdp.start > 0].tolist() == approx([1 / 240] * 240)
    cells = itertools.permutations(itertools.product(range(4), repeat=2), 2)
    best = np.mean([0.9 ** (abs(x - u) + abs(y - v) - 1) for (x, y), (u, v) in cells])
    assert rltorch.solve(mdp, 0.9).value == approx(best)


def test_minigrid_and_gym_classics_by_their_ids():
    problem = load("minigrid:MiniGrid-Empty-5x5-v0")
    assert (problem.time_limit, problem.partial) == (100, True)  # its reward depends on the hidden step count
    assert rltorch.solve(problem.mdp, 1).value == approx(1 - 0.9 * 5 / 100)
    assert rltorch.solve("gym_classics:WindyGridworld-v0", 1).value == approx(-14)  # the last of 15 steps pays 0


def paying(draw):
    """The distribution of `draw(generator)`, as a one-step environment's reward."""

    class Once(Corridor):
        action_space = spaces.Discrete(1)

        def step(self, action):
            return 0, draw(self.np_random), True, False, {}

    return {reward: p for (_, reward, _), p in table(model(Once))[0, 0].items()}


def until_free(rng, taken=(0, 2)):
    while True:
        cell = rng.integers(5)
        if cell not in taken:
            return cell


def three_mines(rng):
    mines = set()
    while len(mines) < 3:
        mines.add(rng.integers(4))
    return sum(mines)


def three_tries(rng):
    for _ in range(3):
        if rng.random() < 0.5:
            return 1
    return 0


def tosses(rng):
    count = 0
    while rng.random() < 0.5:
        count += 1
    return count


def shuffled(shuffle):
    cards = [1, 2, 3]
    shuffle(cards)
    return 10 * cards[0] + cards[1]


def imports_late(rng):
    import random

    return random.randint(1, 2)


DEALT = dict.fromkeys([12, 13, 21, 23, 31, 32], 1 / 6)
HALVES = {1: 0.5, 2: 0.5}
OWN = random.Random(5)


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: rng.integers(1, 2, endpoint=True), HALVES),
        (lambda rng: rng.integers(2, size=2).sum(), {0: 0.25, 1: 0.5, 2: 0.25}),
        (lambda rng: rng.choice([1, 2, 3], p=[0.3, 0, 0.7]), {1: 0.3, 3: 0.7}),
        (lambda rng: rng.choice([1, 2, 3], 2, replace=False) @ [10, 1], DEALT),
        (lambda rng: shuffled(rng.shuffle), DEALT),
        (lambda rng: rng.multinomial(2, [0.1, 0.9])[0], {0: 0.81, 1: 0.18, 2: 0.01}),
        (lambda rng: rng.binomial(2, 0.1), {0: 0.81, 1: 0.18, 2: 0.01}),
        (lambda rng: min(rng.poisson(1.5), 1), {0: np.exp(-1.5), 1: 1 - np.exp(-1.5)}),
        (lambda rng: min(rng.geometric(0.2), 2), {1: 0.2, 2: 0.8}),
        (lambda rng: int(rng.uniform(-1.5, 2.5)), {-1: 0.125, 0: 0.5, 1: 0.25, 2: 0.125}),
        (lambda rng: np.searchsorted(np.cumsum([0.1] * 10), rng.random()) // 5, {0: 0.5, 1: 0.5}),
        (lambda rng: (rng.random(2) < 0.1).sum(), {0: 0.81, 1: 0.18, 2: 0.01}),
        (lambda rng: max(0, min(1, round(rng.normal(0, 2)))), {0: stats.norm.cdf(0.25), 1: stats.norm.sf(0.25)}),
        (lambda rng: -1e9 if rng.random() < 1e-15 else 0, {-1e9: 1e-15, 0: 1}),
        (lambda rng: random.choices([1, 2], [1, 3])[0], {1: 0.25, 2: 0.75}),
        (lambda rng: shuffled(random.shuffle), DEALT),
        (lambda rng: choice([1, 2]), HALVES),
        (lambda rng: OWN.randrange(1, 3), HALVES),
        (lambda rng: np.random.randint(1, 3), HALVES),
        (lambda rng: 1 + (np.random.rand() > 0.5), HALVES),
        (lambda rng: np.random.default_rng().integers(1, 3), HALVES),
        (lambda rng: np.random.default_rng(0).integers(9), {np.random.default_rng(0).integers(9): 1}),
        (lambda rng: 1 + Corridor.action_space.sample(), HALVES),
        (imports_late, HALVES),
        (until_free, dict.fromkeys([1, 3, 4], 1 / 3)),
        (three_mines, dict.fromkeys([3, 4, 5, 6], 1 / 4)),
        (three_tries, {0: 1 / 8, 1: 7 / 8}),
        (lambda rng: min(tosses(rng), 2), {0: 0.5, 1: 0.25, 2: 0.25}),
    ],
)
def test_each_way_of_drawing(draw, expected):
    assert paying(draw) == approx(expected, rel=1e-9, abs=0)


def test_gaussian_noise_on_a_reward():
    class Noisy(Corridor):
        def pay(self, action):
            return float(action + 2 * self.np_random.normal(1, 1.5) + random.gauss(0, 4))

    mdp = model(Noisy)
    assert (mdp.reward[:2].tolist(), mdp.noise.unique().tolist()) == ([2, 3], [5])


class Timed(Corridor):
    def __init__(self, left=False):
        self.left = left

    def begin(self):
        self.t, self.late = 500 if self.left else 0, False

    def step(self, action):
        assert not self.late
        self.t += -1 if self.left else 1
        self.late = self.t <= 0 if self.left else self.t >= 500
        x, reward, terminated, _, _ = super().step(action)
        return x, reward, terminated, self.late, {"steps": self.t}


@pytest.mark.parametrize("left", [False, True])
def test_a_step_counter_becomes_the_time_limit(left):
    problem = load(Timed, kwargs={"left": left})
    assert (problem.time_limit, problem.mdp.time_limit, problem.partial) == (500, 500, False)
    assert table(problem.mdp) == table(model(Corridor))
    assert load(Timed, kwargs={"left": left}, time_limit=2).time_limit == 2


def test_a_counter_that_terminates_is_hidden_state():
    class Wage(Timed):
        def step(self, action):
            return super().step(0)[0], 1, self.t >= 7, False, {}

    problem = load(Wage)
    assert (problem.time_limit, problem.partial) == (7, True)
    assert rltorch.solve(problem.mdp, 0.5).value == approx(2 - 0.5**6)


def test_a_counter_in_the_observation_hides_nothing():
    class Season(Timed):
        observation_space = spaces.Discrete(6)

        def step(self, action):
            self.t += 1
            return self.t, action * self.t, self.t == 5, False, {}

    assert not load(Season).partial
    assert rltorch.solve(Season, 1).value == approx(15)


class Move(NamedTuple):
    x: int
    action: int


@dataclass
class Books:
    total: float = 0
    moves: list = field(default_factory=list)
    x: int = 0


class Bookish(Corridor):
    made = 0

    def __init__(self):
        Bookish.made += 1
        self.name, self.born, self.episodes, self.best = f"env {Bookish.made}", time.time(), 0, 0
        self.visits, self.recent, self.counts = np.zeros((4, 2)), deque(maxlen=9), Counter()

    def begin(self):
        self.episodes += 1
        self.books, self.last, self.lucky, self.began = Books(), None, False, time.perf_counter()

    def pay(self, action):
        self.visits[self.x][action] += 1
        self.counts[action] = self.counts.get(action, 0) + 1
        self.recent.append(Move(self.x, action))
        assert Move(self.x, action).action == action
        self.books.moves.append([action])
        self.books.total += self.np_random.random()
        self.books.x = self.x
        self.best = max(self.best, self.books.total)
        self.last, self.lucky = action, self.np_random.random() < 0.5
        print("step took", time.perf_counter() - self.began)
        return float(self.books.x == 3)


def test_bookkeeping_is_left_out():
    assert table(model(Bookish)) == table(model(Corridor))


def test_attributes_that_share_a_list_or_an_array_still_do():
    class Aliased(Corridor):
        def begin(self):
            self.cell = self.same = [0]
            self.grid = np.zeros((2, 2))
            self.row = self.grid[1]

        def pay(self, action):
            self.same[0] = self.row[1] = self.x
            return self.cell[0] + self.grid[1, 1]

    assert rltorch.solve(Aliased, 0.01).q[:3, 1].round().tolist() == [2, 4, 6]


def test_wrappers_act_on_the_model():
    class Twice(gymnasium.Wrapper):
        def step(self, action):
            outputs = self.env.step(action)
            return outputs if outputs[2] or outputs[3] else self.env.step(action)

    def make():
        inner = gymnasium.wrappers.RecordEpisodeStatistics(Corridor())
        return gymnasium.wrappers.TransformReward(Twice(inner), lambda reward: 3 * reward)

    assert rltorch.solve(make, 0.5).value == approx(1.5)


def test_an_inner_time_limit_costs_nothing():
    mdp = model(lambda: gymnasium.Wrapper(gymnasium.wrappers.TimeLimit(Corridor(), 2)))
    assert (mdp.time_limit, table(mdp)) == (2, table(model(Corridor)))


@pytest.mark.parametrize("how", ["auto", "live"])
def test_options_reach_every_reset(how):
    class Placed(Corridor):
        def reset(self, seed=None, options=None):
            self.x = options.pop("x")
            return self.x, {}

    keys = {"env.model": how, "env.options.x": 2, "env.time_limit": 2}
    result = rltorch.train(env=Placed, steps=200, seeds=1, eval_episodes=2, **keys)
    assert result.metrics["greedy_return"].item() == 1
    assert "options" in result.environment
    assert "options" not in load(Corridor).identity


PRIZE = [1]


class Prized(Corridor):
    def pay(self, action):
        return PRIZE[0] * (self.x == 3)


def test_a_model_is_found_once_and_is_never_stale(monkeypatch):
    searches = []
    search = discovery.Attempt.model
    monkeypatch.setattr(discovery.Attempt, "model", lambda self: searches.append(1) or search(self))
    first = load(Prized)
    assert (load(Prized).model_checksum, len(searches)) == (first.model_checksum, 1)
    monkeypatch.setitem(globals(), "PRIZE", [5])
    assert rltorch.solve(Prized, 0.5).value == approx(1.25)
    PRIZE[0] = 8
    assert rltorch.solve(Prized, 0.5).value == approx(2)
    monkeypatch.setattr(Corridor, "begin", lambda self: setattr(self, "x", 1))
    assert rltorch.solve(Prized, 0.5).value == approx(4)
    assert load(Prized).model_checksum != first.model_checksum


def test_a_discovered_model_trains():
    result = rltorch.train(env=Template, steps=30_000, seeds=2, q_init=1, gamma=0.9, **{"env.kwargs.size": 3})
    assert result.metrics["greedy_value"].mean() > 0.85
    assert result.policy()({"agent": np.array([0, 0]), "target": np.array([0, 1])}) == 1


STATEMENTS = [
    "self.x = (self.x + action + rng.integers({n})) % 3",
    "self.x = int(rng.choice(3, p=[{p}, 0, 1 - {p}]))",
    "if random.random() < {p}: self.x = (self.x + 1) % 3",
    "if np.random.rand() < {p}: self.flag = not self.flag",
    "if self.flag: reward += {n}",
    "reward += min(rng.poisson({p}), 1) * self.x",
    "reward -= rng.binomial({n}, {p})",
    "while self.x == action: self.x = random.randrange(3)",
    "self.cells[self.x % 2] ^= action",
    "reward += self.cells[0]",
    "self.log.append(reward); self.total += reward",
    "terminated = terminated or (self.x == 2 and rng.random() < {p})",
    "truncated = self.t >= 2 + {n}",
    "terminated = terminated or self.t > 3 + {n}",
    "reward += self.t == {n}",
    "if self.last is not None: reward += self.last == action",
]
PROGRAM = """
class Program(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.flag, self.cells = int(self.np_random.integers(2)), False, [0, 0]
        self.t, self.total, self.log, self.last = 0, 0, [], None
        return self.x, {{}}

    def step(self, action):
        rng, reward, terminated, truncated = self.np_random, 0, False, False
        self.t += 1
        {}
        self.last = action
        return self.x, reward, terminated, truncated, {{}}
"""
statements = st.builds(
    str.format, st.sampled_from(STATEMENTS), n=st.integers(1, 3), p=st.sampled_from([0.1, 0.5, 0.75])
)


@settings(max_examples=20)
@given(st.lists(statements, min_size=2, max_size=5, unique_by=lambda line: line[:12]))
def test_random_programs_agree_with_real_play(lines):
    names = {"gymnasium": gymnasium, "random": random, "np": np}
    exec(PROGRAM.format("\n        ".join(lines)), names)
    problem = load(names["Program"], time_limit=8)
    assert problem.mdp is not None, problem.why

    # The mean return of a random policy, by the model and by play that discovery never saw.
    mdp = problem.mdp
    mass, mean = mdp.start, 0.0
    for _ in range(problem.time_limit):
        flow = mass[mdp.pair // 2] * mdp.probability / 2
        mean += float(flow @ mdp.reward)
        mass = torch.zeros_like(mass).index_add(0, mdp.next_state, flow * ~mdp.terminated)
    random.seed(1)
    np.random.seed(1)
    env, returns = gymnasium.wrappers.TimeLimit(names["Program"](), 8), np.zeros(600)
    for episode in range(len(returns)):
        env.reset(seed=None if episode else 77)
        over = False
        while not over:
            _, reward, *ends, _ = env.step(random.randrange(2))
            returns[episode] += reward
            over = any(ends)
    assert returns.mean() == approx(mean, abs=4.5 * stats.sem(returns) + 1e-9)
    assert not disagreement(env, problem, mdp, 1000, seed=99, truncation=True)
