"""What holds for every built-in agent, on a small problem with masks, truncation, termination and chance."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from helpers import random_mdp, trainer

import rltorch
from rltorch.config import plugins

AGENTS = list(plugins.built_in("algo"))
MDP = random_mdp(3)
EARLY = 12  # steps: the first point of a curve, which is as far as the slow eager loop goes
JOB = {"env": MDP, "env.time_limit": 4, "steps": 10 * EARLY, "log_points": 10, "backend": "fused"}


def best(nxt):
    return nxt.q.amax(-1)


class Ring(gymnasium.Env):
    """Action 2 is illegal in odd states, and every action in the last, which ends the episode."""

    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(3)

    def info(self):
        return {"action_mask": np.array([1, 1, self.state % 2 == 0], dtype=np.int8) * (self.state != 3)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, self.info()

    def step(self, action):
        assert self.info()["action_mask"][action]
        self.state = (self.state + int(action) + int(self.np_random.integers(2))) % 4
        return self.state, 1.0, self.state == 3, False, self.info()


class TensorRing(rltorch.Environment):
    """The same, with a state that is not a whole number."""

    observation_space, action_space = Ring.observation_space, Ring.action_space

    def reset(self, random):
        return random.uniform()

    def observe(self, x):
        return x.int()

    def legal(self, x):
        return torch.stack([x < 3, x < 3, x.int() % 2 == 0], -1)

    def step(self, x, action, random):
        x = (x + action + random.uniform()) % 4
        return x, torch.ones_like(x), x >= 3


def choosing(algo):
    return {"algo": best if algo == "custom" else algo}


def grid_of(algo):
    """Two values of the discount, and of each of the agent's own numbers. The first is the default."""
    grid = {"gamma": [0.9, 0.5]}
    for name, field in plugins.fields(plugins.find("algo", algo)).items():
        if isinstance(field.default, int | float) and isinstance(field.check(field.default), tuple):
            grid[f"algo.{name}"] = [field.default, field.default / 2 or 0.25]
    return grid


def train(job, until=None):
    """Go on to that step, or to the end. Returns the checkpoint."""
    for _ in job.run():
        if job.tick == until:
            break
    return copy.deepcopy(job.state())


def compiled(checkpoint=None, **keys):
    job = trainer(**keys)
    if checkpoint:
        job.restore(checkpoint)
    job.compile(pytest.fail)
    return job


def assert_same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("algo", AGENTS)
def test_a_run_is_the_same_fused_eager_alone_and_resumed(algo):
    grid = grid_of(algo)
    keys = JOB | choosing(algo) | grid | {"seeds": 3}
    batch = compiled(**keys)
    early = train(batch, until=EARLY)
    late = train(batch)
    assert (batch.backend, early["tick"]) == ("fused", EARLY)

    eager = compiled(**keys | {"backend": "eager"})
    assert_same(train(eager, until=EARLY)["tensors"], early["tensors"])
    assert_same(train(compiled(early, **keys))["tensors"], late["tensors"])

    alone = compiled(**keys | {key: values[0] for key, values in grid.items()} | {"seeds": 1, "first_run": 2})
    train(alone)
    one, all_ = alone.result(finished=True), batch.result(finished=True)
    assert_same((one.q[0, 0], one.v[0, 0], one.actions[0, 0]), (all_.q[0, 2], all_.v[0, 2], all_.actions[0, 2]))
    assert one.v.nan_to_num().any()
    assert not all_.v.isinf().any()


@pytest.mark.parametrize("algo", AGENTS)
@pytest.mark.parametrize(
    "env", [{"env": Ring, "env.model": "live", "env.action_mask": True}, {"env": TensorRing}], ids=["live", "tensors"]
)
def test_it_runs_without_a_model(algo, env):
    keys = JOB | choosing(algo) | env | {"steps": 40, "seeds": 1, "log_points": 1, "eval_episodes": 1}
    if algo == "mc_gpi":
        with pytest.raises(rltorch.UserError, match="needs a model"):
            rltorch.train(**keys)
        return
    assert rltorch.train(**keys).v[0, 0, 0] > 0


@pytest.mark.parametrize("algo", AGENTS)
def test_it_shares_tables_or_says_that_it_cannot(algo):
    keys = JOB | choosing(algo) | {"num_envs": 4, "seeds": 1, "steps": 24, "log_points": 1, "backend": "eager"}
    if not plugins.find("algo", algo).shares_tables:
        with pytest.raises(rltorch.UserError, match=f"algo={algo} cannot share its tables between copies"):
            rltorch.train(**keys)
        return
    v = rltorch.train(**keys).v
    assert v.nan_to_num().any()
    assert not v.isinf().any()


@pytest.mark.parametrize(
    "keys", [{"algo": "dyna_q", "algo.kappa": [0.3, 0.01], "algo.planning_steps": 2}, {"explore": "ucb"}]
)
def test_bonuses_with_square_roots_are_the_same_fused_and_eager(keys):
    keys = keys | {"env": "gridworld", "steps": 100, "seeds": 5, "log_points": 1}
    assert_same(*(rltorch.train(**keys, backend=backend).q for backend in ("fused", "eager")))
