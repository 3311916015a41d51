"""Each way of hiding state gets a right model or none, and a reason that names it."""

# ruff: noqa: NPY002
import datetime
import functools
import itertools
import os
import random
import sys
import time

import gymnasium
import numpy as np
import pytest
from envs.programs import Corridor, load, table
from gymnasium import spaces
from scipy import stats

import rltorch
from rltorch.envs.gym.discovery import discover
from rltorch.envs.gym.real_play import disagreement

LATE = 10**7  # steps, after which a task changes: no trial play would see it
STEPS, TALLY, TOGGLE, COUNTER = 0, {"steps": 0}, np.zeros(2), itertools.count()


class Global(Corridor):
    def pay(self, action):
        global STEPS
        STEPS += 1
        return STEPS > LATE


class GlobalDict(Corridor):
    def pay(self, action):
        TALLY["steps"] += 1
        return TALLY["steps"] > LATE


class GlobalToggle(Corridor):
    def pay(self, action):
        TOGGLE[0] = 1 - TOGGLE[0]
        return TOGGLE[0] * 0


class ClassAttribute(Corridor):
    steps = 0

    def pay(self, action):
        type(self).steps += 1
        return self.steps > LATE


class DefaultArgument(Corridor):
    def pay(self, action, seen=[]):  # noqa: B006
        seen.append(action)
        return len(seen) > LATE


def counting():
    calls = 0

    def count():
        nonlocal calls
        calls += 1
        return calls

    return count


class Closure(Corridor):
    count = staticmethod(counting())

    def pay(self, action):
        return self.count() > LATE


def tick():
    tick.calls = getattr(tick, "calls", 0) + 1
    return tick.calls


class FunctionAttribute(Corridor):
    def pay(self, action):
        return tick() > LATE


class InC(Corridor):
    def pay(self, action):
        return next(COUNTER) > LATE


class InAGenerator(Corridor):
    def begin(self):
        self.prices = (price for price in range(LATE))

    def pay(self, action):
        return next(self.prices) > LATE


@functools.cache
def cached_prize(x):
    return random.randrange(2)


class Cached(Corridor):
    def pay(self, action):
        return cached_prize(self.x)


class Clock(Corridor):
    def pay(self, action):
        return time.time() > 1e12


class Calendar(Corridor):
    def pay(self, action):
        return datetime.date.today().year > 3000


class Outside(Corridor):
    def pay(self, action):
        return os.environ.get("NO_SUCH_VARIABLE") is None


class Swallows(Corridor):
    def pay(self, action):
        try:
            return time.time() > 1e12 or 0
        except:  # noqa: E722
            return 0


class ChangesHalfWay(Corridor):
    steps = 0

    def pay(self, action):
        self.steps += 1
        return self.steps > LATE


class CountsEpisodes(Corridor):
    def __init__(self):
        self.episodes = 0

    def begin(self):
        self.episodes += 1
        self.x = int(self.episodes > LATE)


class RemembersAWin(Corridor):
    won = None

    def begin(self):
        self.x = int(self.won is not None)

    def pay(self, action):
        if self.x == 3 and self.np_random.random() < 1e-9:
            self.won = "yes"
        return 0


class MovesItsStart(Corridor):
    def __init__(self):
        self.start = [0]

    def begin(self):
        self.place = self.start
        self.x = self.place[0]

    def pay(self, action):
        self.place[0] = min(self.x, 2)
        return 0


class Bandit(Corridor):
    def __init__(self):
        self.arms = np.random.normal(size=2)

    def pay(self, action):
        return self.arms[action]


class RarelyDiffers(Corridor):
    def __init__(self):
        self.twist = "yes" if random.random() < 0.03 else None

    def pay(self, action):
        return self.twist is None


class LazyBandit(Corridor):
    best = None

    def begin(self):
        if self.best is None:
            self.best = self.np_random.integers(2)

    def pay(self, action):
        return action == self.best


class BySeed(Corridor):
    def reset(self, seed=None, options=None):
        if seed is not None:
            self.prize = seed > LATE
        return super().reset(seed)

    def pay(self, action):
        return self.prize


class KeepsItsSeed(Corridor):
    def reset(self, seed=None, options=None):
        if seed != None:  # noqa: E711
            self.first = seed
        return super().reset(self.first)


class FixedSeed(Corridor):
    def reset(self, seed=None, options=None):
        return super().reset(seed=42)

    def pay(self, action):
        return self.np_random.integers(2)


class FixedGlobalSeed(Corridor):
    def begin(self):
        np.random.seed(42)


class Library(Corridor):
    def pay(self, action):
        return stats.bernoulli.rvs(1e-12)


class Continuous(Corridor):
    def pay(self, action):
        return self.np_random.exponential()


class CountsItsTries(Corridor):
    def pay(self, action):
        tries = 0
        while self.np_random.random() < 0.5:
            tries += 1
        return tries == 20


class TruncatesByPlace(Corridor):
    def step(self, action):
        return *super().step(action)[:3], self.x == 2, {}


class MaskByChance(Corridor):
    def reset(self, seed=None, options=None):
        return super().reset(seed)[0], {"action_mask": [1, self.np_random.integers(2)]}

    def step(self, action):
        return 3, action, True, False, {}


class Unbounded(Corridor):
    def begin(self):
        self.path = ()

    def pay(self, action):
        self.path += (action,)
        return hash(self.path) == 0


DOUBTFUL = {
    Global: "STEPS changes, and all instances share it",
    GlobalDict: "TALLY changes",
    GlobalToggle: "TOGGLE changes",
    ClassAttribute: "ClassAttribute.steps changes",
    DefaultArgument: "DefaultArgument.pay.__defaults__ changes",
    Closure: "calls in counting.count changes",
    FunctionAttribute: "tick.calls changes",
    InC: "COUNTER, a count",
    InAGenerator: "InAGenerator.prices holds a generator",
    Cached: "cache",
    Clock: "the clock",
    Calendar: "the module datetime",
    Outside: "the module os",
    Swallows: "the clock",
    ChangesHalfWay: "ChangesHalfWay.steps outlasts reset",
    CountsEpisodes: "CountsEpisodes.episodes outlasts reset",
    RemembersAWin: "RemembersAWin.won outlasts reset",
    MovesItsStart: "MovesItsStart.start outlasts reset",
    Bandit: "Bandit.arms differs",
    RarelyDiffers: "RarelyDiffers.twist differs",
    LazyBandit: "LazyBandit.best outlasts reset",
    BySeed: "reads reset's seed",
    KeepsItsSeed: "reads reset's seed",
    FixedSeed: "a seed of its own",
    FixedGlobalSeed: r"np.random.seed\(42\)",
    Library: "global generator",
    Continuous: "np_random.exponential",
    CountsItsTries: "counts its tries",
    TruncatesByPlace: "truncates episodes by something other",
    MaskByChance: "different masks",
    Unbounded: "mostly through Unbounded.path",
}


@pytest.mark.parametrize("env", DOUBTFUL, ids=lambda env: env.__name__)
def test_hidden_state_gets_no_model(env):
    with pytest.raises(rltorch.UserError, match=DOUBTFUL[env]):
        rltorch.make_mdp(env, **{"env.action_mask": env is MaskByChance})


def test_a_list_that_instances_share():
    class Sharing(Corridor):
        def __init__(self, pool):
            self.pool = pool

        def begin(self):
            self.pool[0] = 0

        def pay(self, action):
            self.pool[0] = self.x
            return self.pool[0]

    pool = [0]
    assert "Sharing.pool changes, and all instances share it" in load(lambda: Sharing(pool)).why
    assert load(lambda: Sharing([0])).mdp


def rarely(env):
    return env.np_random.random() < 1e-9


class RareNone(Corridor):
    def begin(self):
        self.trail = [0]

    def pay(self, action):
        lost = self.trail[-1] is None
        self.trail[-1] = None if rarely(self) else 0
        return lost


class RareKey(Corridor):
    def begin(self):
        self.keys = {"door": 1}

    def pay(self, action):
        if rarely(self):
            self.keys.clear()
        try:
            self.keys["door"]
        except KeyError:
            return 1
        return 0


class RareEdit(Corridor):
    def begin(self):
        self.floor[50_000] = 0

    def __init__(self):
        self.floor = [0] * 100_000

    def pay(self, action):
        broken = self.floor[50_000]
        if rarely(self):
            self.floor[50_000] = 1
        return broken


@pytest.mark.parametrize("env", [RareNone, RareKey, RareEdit])
def test_state_that_play_would_never_show_is_in_the_model(env):
    problem = load(env)
    assert problem.partial, problem.why
    assert problem.mdp.reward.max() == 1


def test_real_play_has_the_last_word():
    class Twins(Corridor):
        """Two generators with one seed always agree."""

        def __init__(self):
            self.one, self.other = random.Random(1), random.Random(1)

        def pay(self, action):
            return self.one.randrange(2) == self.other.randrange(2)

    assert "real play disagrees" in load(Twins).why


def test_play_notices_a_missing_outcome():
    class Dearer(Corridor):
        def pay(self, action):
            return 2 * super().pay(action)

    problem = load(Corridor)
    assert "in state 2, action 1, an end with reward 2 came" in disagreement(Dearer(), problem, problem.mdp, 200)


LOG, OWN = [], np.random.default_rng(0)


class Untidy(Corridor):
    episodes = 0

    def begin(self):
        Untidy.episodes += 1

    def pay(self, action):
        LOG.append(len(LOG))
        return OWN.integers(2) + random.randrange(2) + np.random.randint(2)


def test_the_users_objects_are_left_as_they_were():
    problem = load(Untidy, model="live")

    def everything():
        states = random.getstate(), np.random.get_state()[1].tolist(), OWN.bit_generator.state
        return states, list(LOG), dict(vars(Untidy)), dict(globals()), sys.modules["builtins"].__import__

    before = everything()

    assert table(discover(problem).mdp)[0, 0][0, 3, False] == pytest.approx(1 / 8)
    assert everything() == before


def test_reseeding_is_pointed_out_where_it_matters():
    class Reseeds(Corridor):
        def reset(self, seed=None, options=None):
            random.seed(seed)
            return super().reset(seed)

        def step(self, action):
            return 0, random.randrange(2), False, False, {}

    assert "random.seed(None)" in load(Reseeds, model="live").notes[0]
    assert load(Corridor, model="live").notes == ()
    assert (load(Reseeds).notes, len(table(load(Reseeds).mdp)[0, 0])) == ((), 2)


def test_endless_observations_are_given_up():
    class Counting(Corridor):
        observation_space = spaces.Box(0, np.inf, (), np.int64)

        def step(self, action):
            self.x = 2 * self.x + action
            return self.x, 0, False, False, {}

    assert "multiply fast" in load(Counting).why
    assert "uniform draw" in load(lambda: gymnasium.Wrapper(gymnasium.make("MountainCar-v0")), bins=4).why
