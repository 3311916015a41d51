"""`init`, as users give it."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from helpers import assert_same_runs, random_mdp

import rltorch
from rltorch import api, envs
from rltorch.config import compose
from rltorch.training import earlier

LAKE = {"env": "frozen_lake", "seeds": 2}
STILL = {"steps": 1, "lr.alpha": 1e-30}


def start(init, **keys):
    """The Q and V that a job would begin with."""
    config = compose.build(api.as_values((), {"init": init, **keys})).config
    return earlier.first_values(config.init, envs.load(config.env))


def test_every_source_gives_the_same_table():
    first = rltorch.train(**LAKE, steps=20_000, out="first", **{"lr.alpha": [0.1, 0.5]})
    table = first.q[first.best()]
    np.save("table.npy", table.numpy())
    sources = ["first", Path("first/result.pt"), "table.npy", table, table.double().numpy(), table.tolist(), first]
    assert table.any()
    for source in sources:
        torch.testing.assert_close(start(source, **LAKE)[0], table, rtol=0, atol=0)
    second = rltorch.train(**LAKE, **STILL, algo="double_q", gamma=0.9, init=first, out="second")
    torch.testing.assert_close(second.q[0, 1], table)
    assert second.config["init"] == "first"


@pytest.mark.parametrize("kind", ["file", "array"])
def test_a_resume_needs_no_source(kind):
    table = np.random.default_rng(0).random((500, 6))
    Path("tables").mkdir()
    np.save("tables/q.npy", table)
    keys = {"seeds": 2, "init": "tables/q.npy" if kind == "file" else table}
    whole = rltorch.train(**keys, steps=2000)
    rltorch.train(**keys, steps=1000, out="run")
    shutil.rmtree("tables")
    assert Path("run/config.yaml").stat().st_size < 2000
    resumed = rltorch.train(resume="run", steps=2000)
    torch.testing.assert_close(resumed.q, whole.q, rtol=0, atol=0)
    Path("run/result.pt").unlink()
    torch.testing.assert_close(rltorch.load("run").q, whole.q, rtol=0, atol=0)
    with pytest.raises(rltorch.UserError, match="does not exist" if kind == "file" else "Pass init= again"):
        rltorch.train(repeat="run")
    with pytest.raises(rltorch.UserError, match="A resume cannot change that"):
        rltorch.train(resume="run", init=table + 1)
    assert_same_runs(rltorch.train(repeat="run", init=table), whole)


def test_illegal_actions_do_not_count():
    mdp = random_mdp(0)
    assert not mdp.legal.all()
    for filler in (-torch.inf, 7):
        _, v = start(torch.where(mdp.legal, -1.0, filler), env=mdp)
        assert v.tolist() == [-1] * 6


def test_a_value_for_each_state_fills_its_row():
    q, v = start(np.arange(16), **LAKE)
    assert q[5].tolist() == [5] * 4
    assert v[7] == 7


def test_finer_bins_start_from_coarser_ones():
    coarse = rltorch.train(env="mountain_car", seeds=1, steps=5000, eval_episodes=1, **{"env.bins": 4})
    q, _ = start(coarse, env="mountain_car", **{"env.bins": 8})
    expected = coarse.q[0, 0].view(4, 4, 3).repeat_interleave(2, 0).repeat_interleave(2, 1)
    torch.testing.assert_close(q, expected.view(64, 3))


class Words(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, words="abc"):
        self.words = words

    def reset(self, seed=None, options=None):
        self.at = 0
        return self.words[0], {}

    def step(self, action):
        reward = ord(self.words[self.at]) + action
        self.at += 1
        return self.words[self.at % 3], reward, self.at == 3, False, {}


@pytest.mark.parametrize("model", ["auto", "live"])
def test_rows_follow_observations_that_are_numbered_otherwise(model):
    first = rltorch.train(env=Words, seeds=1, steps=200)
    second = rltorch.train(env=Words, seeds=1, init=first, **STILL, **{"env.kwargs.words": "cab", "env.model": model})
    for word in "abc":
        rows = [result.q[0, 0, result.observation_space.index(word)] for result in (first, second)]
        assert rows[0].any()
        torch.testing.assert_close(*rows)


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ("nowhere", "does not exist"),
        (np.zeros((4, 16)), r"must have shape \[16, 4\]"),
        (np.full((16, 4), np.nan), "finite"),
        ({"a": 1}, "array of numbers"),
        ("empty.npy", "numpy.save"),
    ],
)
def test_bad_sources_are_refused(init, message):
    Path("empty.npy").touch()
    with pytest.raises(rltorch.UserError, match=message):
        start(init, **LAKE)


def test_another_environment_is_refused():
    other = rltorch.train(env="frozen_lake_8x8", algo="policy_iteration")
    with pytest.raises(rltorch.UserError, match="64 states, which are not the 16"):
        start(other, **LAKE)
