import threading

import gymnasium
import pytest
from gymnasium.utils import EzPickle

import rltorch
from rltorch.envs.gym.instance import duplicate


class Walker(gymnasium.Env, EzPickle):
    def __init__(self):
        EzPickle.__init__(self)
        self.path = [0]
        self.here = lambda: self.path[-1]


def test_a_rendered_environment_is_copied_in_its_present_state(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    env = gymnasium.make("FrozenLake-v1", render_mode="rgb_array")
    env.reset(seed=3)
    env.render()
    twin = duplicate(env)
    assert [twin.step(a % 4)[0] for a in range(20)] == [env.step(a % 4)[0] for a in range(20)]


def test_locks_files_and_closures(tmp_path):
    env = Walker()
    env.path.append(4)
    with (tmp_path / "log").open("w") as log:
        env.tools = {"lock": threading.Lock(), "log": log}
        twin = duplicate(duplicate(env))
        twin.path.append(5)
        twin.tools["log"].write("copy")
        twin.tools["log"].close()
        assert not log.closed
    assert (env.here(), twin.here(), twin.path) == (4, 5, [0, 4, 5])
    assert (tmp_path / "log").read_text() == "copy"


def test_state_that_cannot_be_copied_is_not_shared():
    env = gymnasium.Env()
    env.demand = (n for n in range(9))
    with pytest.raises(rltorch.UserError, match="Pass a function"):
        duplicate(env)
