"""Playing a policy on every kind of environment."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import assert_mean, random_mdp
from PIL import Image

import rltorch

SOLVED = {"algo": "policy_iteration"}


@pytest.mark.parametrize(
    "keys",
    [
        {"env": "frozen_lake", **SOLVED},
        {"env": "taxi", "env.action_mask": True, "seeds": 2, "steps": 300_000, "env.time_limit": 30},
        {"env": "noisy_grid", "horizon": 50, **SOLVED},
        {"env": random_mdp(1, time_limit=7), **SOLVED},
        {"env": "garnet", "seeds": 3, "steps": 3000, "horizon": 20},
        {"env": "blocking_maze", "seeds": 2, "steps": 50_000, "horizon": 50},
    ],
    ids=lambda keys: str(keys["env"])[:15],
)
def test_fresh_episodes_agree_with_the_exact_return(keys):
    result = rltorch.train(**keys)
    last = result.q.shape[1] - 1
    played = rltorch.play(result, episodes=300, run=last)
    assert played.exact == result.metrics["greedy_return"][0, last]
    assert_mean(played.returns, played.exact, error=1e-9)


class Walk(rltorch.Environment):
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)
    time_limit = 10

    def reset(self, random):
        return random.integer(3)

    def step(self, x, action, random):
        x = x + action
        return x, -1.0, x == 3


def test_tensor_dynamics_and_their_folder():
    result = rltorch.train(env=Walk, seeds=1, steps=2000, eval_episodes=1, out="run")
    played = rltorch.play(result, episodes=200)
    assert set(played.returns) == {-1, -2, -3}
    assert (played.lengths == -played.returns).all()
    assert (played.exact, played.gif) == (None, None)
    assert (rltorch.play("run", episodes=200, env=Walk).returns == played.returns).all()
    assert (rltorch.play(result, episodes=200, seed=1).returns != played.returns).any()
    with pytest.raises(rltorch.UserError, match="Give it again"):
        rltorch.play("run")
    with pytest.raises(rltorch.UserError, match="rgb_array"):
        rltorch.play(result, gif="walk.gif")


class Tickets(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return f"ticket {self.np_random.integers(1000)}", {"action_mask": np.array([0, 1, 1])}

    def step(self, action):
        assert action
        return "done", 1.0, True, False, {}


def test_new_observations_get_a_legal_action_and_a_note():
    result = rltorch.train(env=Tickets, seeds=1, steps=10, **{"env.model": "live", "env.action_mask": True})
    played = rltorch.play(result, episodes=20)
    assert played.returns.tolist() == [1] * 20
    assert "observations were new" in str(played)


def test_binned_actions_reach_the_real_environment():
    result = rltorch.train(env="pendulum", seeds=1, steps=20_000, eval_episodes=200)
    assert_mean(rltorch.play(result, episodes=10).returns, result.score(), error=30)


def test_the_command_prints_and_films(run_command, capsys):
    pytest.importorskip("pygame")
    rltorch.train(env="cliff_walking", out="run", **SOLVED)
    run_command("play run episodes=3")
    assert ["return", "-13", "[-13,", "-13]", "-13"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    with Image.open("run/play.gif") as gif:
        assert gif.n_frames == 14


def test_without_pygame_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    result = rltorch.train(env="cliff_walking", out="run", **SOLVED)
    assert "[render]" in str(rltorch.play(result, episodes=1))
    assert not Path("run/play.gif").exists()
    with pytest.raises(rltorch.UserError, match=r"\[render\]"):
        rltorch.play(result, episodes=1, gif="cliff.gif")


def test_another_environment_has_no_exact_figure():
    result = rltorch.train(env="frozen_lake", **SOLVED)
    assert rltorch.play(result, episodes=2, **{"env.kwargs.is_slippery": False}).exact is None
    for keys, message in [
        ({"env": "frozen_lake_8x8"}, "16 states"),
        ({"episodes": 0}, "episodes=0"),
        ({"run": 1}, "1 seeds"),
        ({"steps": 1}, "no key steps"),
    ]:
        with pytest.raises(rltorch.UserError, match=message):
            rltorch.play(result, **keys)
