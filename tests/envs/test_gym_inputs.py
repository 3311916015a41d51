"""Environments as tutorials and other packages have them."""

import sys
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from envs.programs import Corridor, Noughts, load
from gymnasium import spaces

import rltorch
from rltorch.envs.spaces import Numbered, Outside, from_data

approx = pytest.approx
LOOKS = {
    "no space": (None, lambda x: ("at", x)),
    "text": (spaces.Text(9), lambda x: "." * x + "@"),
    "unbounded": (spaces.Box(-np.inf, np.inf, (1,), np.int64), lambda x: np.array([10**x])),
    "image": (spaces.Box(0, 255, (12, 12, 3), np.uint8), lambda x: np.full((12, 12, 3), x, np.uint8)),
    "float image": (spaces.Box(0, 1, (4, 4)), lambda x: np.full((4, 4), x / 4, np.float32)),
    "dict": (spaces.Dict(x=spaces.Discrete(4), say=spaces.Text(5)), lambda x: {"say": "go", "x": np.int64(x)}),
}


class Looking(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, look):
        space, self.show = LOOKS[look]
        if space is not None:
            self.observation_space = space

    def reset(self, seed=None, options=None):
        self.x = 0
        return self.show(0), {}

    def step(self, action):
        self.x = self.x + 1 if action != self.x % 2 else 0
        return self.show(self.x), float(self.x == 3), self.x == 3, False, {}


@pytest.mark.parametrize("look", LOOKS)
def test_observations_are_numbered_as_they_occur(look):
    problem = load(Looking, kwargs={"look": look})
    assert (problem.observations.size, problem.partial) == (4, False)
    assert rltorch.solve(problem.mdp, 0.5).value == approx(0.25)
    labels = [problem.observations.label(state) for state in range(4)]
    assert len(set(labels)) == 4
    assert max(map(len, labels)) <= 48
    assert problem.identity == load(Looking, kwargs={"look": look}, model="live").identity


@pytest.mark.parametrize(("look", "model"), [("image", "auto"), ("dict", "live")])
def test_a_stored_policy_takes_the_raw_observation(look, model):
    keys = {"env.kwargs.look": look, "env.model": model, "env.time_limit": 9, "explore.epsilon": 1, "gamma": 0.9}
    rltorch.train(env=Looking, steps=800, seeds=2, eval_episodes=1, out="run", **keys)
    result = rltorch.train(env=Looking, resume="run", steps=1000, **keys)
    assert result.q.shape == (1, 2, 4, 2)
    policy = rltorch.load("run").policy()
    assert [policy(LOOKS[look][1](x)) for x in range(3)] == [1, 0, 1]


def test_a_numbering_is_plain_data_with_a_limit():
    space = Numbered(2)
    assert [space.index(each) for each in ([1, 2], "a", np.array([1, 2]), (1.0, np.int8(2)))] == [0, 1, 0, 0]
    with pytest.raises(rltorch.UserError, match="more than 2 different observations"):
        space.index("b")
    later = Numbered(2)
    later.restore(space.state())
    assert later.index("a") == 1
    with pytest.raises(Outside, match="one of the 2 observations"):
        from_data(space.trimmed().data()).index("b")


def test_bins_for_an_image_get_a_short_error():
    with pytest.raises(rltorch.UserError, match=r"^Bins for .* Without env.bins, images are numbered as they occur.$"):
        load(Looking, kwargs={"look": "float image"}, bins=9)


def test_a_table_that_a_wrapper_owns():
    class Doubled(gymnasium.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.P = {
                state: {action: [(p, to, 2 * r, done) for p, to, r, done in each] for action, each in row.items()}
                for state, row in env.unwrapped.P.items()
            }

        def reward(self, reward):
            return 2 * reward

    problem = load(lambda: Doubled(gymnasium.make("FrozenLake-v1")), model="table")
    assert problem.why.startswith("env.model=table")
    assert rltorch.solve(problem.mdp, 0.99).value == approx(2 * 0.542026, abs=1e-5)


def test_wrapped_blackjack_that_pays_for_a_natural():
    rules = {"natural": True, "sab": False}
    wrapped = load(lambda: gymnasium.Wrapper(gymnasium.make("Blackjack-v1", **rules)), model="table")
    assert wrapped.mdp.fingerprint() == load("Blackjack-v1", kwargs=rules).mdp.fingerprint()


def test_table_discovers_where_there_is_no_table():
    class Drifting(Corridor):
        def pay(self, action):
            return self.np_random.exponential()

    assert load(Corridor, model="table").mdp
    with pytest.raises(rltorch.UserError, match=r"has neither: it calls np_random\.exponential"):
        load(Drifting, model="table")


@pytest.mark.parametrize("registered", [False, True])
def test_an_environment_for_the_old_gym(registered, monkeypatch):
    old = type("Old", (type("Env", (), {"__module__": "gym.core"}),), {})
    monkeypatch.setitem(gymnasium.registry, "Old-v0", gymnasium.envs.registration.EnvSpec("Old-v0", old))
    with pytest.raises(rltorch.UserError, match=r"old gym package\. Derive it from gymnasium\.Env"):
        load("Old-v0" if registered else old)


def test_a_package_that_registers_on_a_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "corridors", types.SimpleNamespace(Corridor=Corridor))
    Path("late.py").write_text(
        "import gymnasium\ndef register_envs():\n    gymnasium.register('Late-v0', 'corridors:Corridor')\n"
    )
    with pytest.raises(rltorch.UserError, match=r"importing late does not register Lane-v0\. Did you mean Late-v0"):
        load("late:Lane-v0")
    del gymnasium.registry["Late-v0"]
    assert load("late:Late-v0").mdp
    del gymnasium.registry["Late-v0"]


def test_a_forgotten_mask_is_named():
    class Strict(Noughts):
        def step(self, cell):
            assert self.board[cell] == 0
            return super().step(cell)

    with pytest.raises(rltorch.UserError, match=r"forbids\. Set env\.action_mask=true"):
        rltorch.train(env=Strict, steps=100, seeds=1)


class Tickets(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return f"ticket {self.np_random.integers(1000)}", {}

    def step(self, action):
        return "done", 1.0, True, False, {}


def test_grading_may_meet_observations_that_training_did_not():
    result = rltorch.train(env=Tickets, seeds=1, steps=10, **{"env.model": "live"})
    assert result.q.shape[2] == result.observation_space.size == len(result.acts)
