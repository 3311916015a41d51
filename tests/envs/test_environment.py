"""A user's own tensor dynamics."""

from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import assert_mean, assert_same_runs, trainer

import rltorch
from rltorch.envs.control import action_bins, numbering
from rltorch.metrics import tensor_play

QUICK = {"steps": 60, "seeds": 3, "eval_episodes": 4, "log_points": 2}


class Walk(rltorch.Environment):
    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(2)
    time_limit = 20
    bins = 8

    def __init__(self, stride=0.2):
        self.stride = stride

    def reset(self, random):
        return random.uniform(-0.1, 0.1)

    def step(self, x, action, random):
        x += self.stride * (2 * action - 1) + 0.05 * random.normal()
        return x, (x > 1).float(), x.abs() > 1


class Basket(NamedTuple):
    taken: torch.Tensor
    price: torch.Tensor
    turn: torch.Tensor


class Shop(rltorch.Environment):
    """Take two of three goods, none twice. The best two pay 5, times a price whose mean is 1."""

    observation_space = Dict({"turn": Discrete(3, start=1), "taken": MultiBinary(3)})
    action_space = Discrete(3, start=1)

    def reset(self, random):
        return Basket(torch.zeros(3, dtype=torch.bool), 2 * random.uniform().double(), 1)

    def step(self, basket, action, random):
        taken = basket.taken | (torch.nn.functional.one_hot(action - 1, 3) > 0)
        return Basket(taken, basket.price, basket.turn + 1), action * basket.price, basket.turn == 2

    def observe(self, basket):
        return {"turn": basket.turn, "taken": basket.taken}

    def legal(self, basket):
        return ~basket.taken


def walk(**attributes):
    return type("Walk", (Walk,), attributes)


def test_a_class_trains_from_the_command_line(run_command, capsys):
    Path("mine.py").write_text(Path(__file__).read_text())
    run_command("env=mine:Walk +env.kwargs.stride=0.3 env.bins=6 steps=20000 seeds=4 out=run")
    assert "Stepped as tensors" in "".join(capsys.readouterr())
    result = rltorch.load("run")
    assert (result.backend, result.q.shape) == ("fused", (1, 4, 6, 2))
    assert (result.metrics["greedy_return"] == 1).all()
    assert result.policy()([0.5]) == 1


def test_masks_and_mixed_states_give_the_known_values():
    result = rltorch.train(
        env=Shop, gamma=0.5, steps=20_000, seeds=8, backend="fused", **{"lr.alpha": 0.005, "explore.epsilon": 1}
    )
    assert_mean(result.metrics["greedy_return"], 5)
    assert_mean(result.metrics["greedy_value"], 4)
    assert_mean(result.metrics["start_value"], 4)
    later = {"turn": 2, "taken": [0, 0, 1]}
    assert result.policy()(later) == 2
    assert result.legal[result.observation_space.index(later)].tolist() == [True, True, False]


def test_a_planner_sees_the_mask_of_a_state_that_it_remembers():
    built = trainer(env=Shop, steps=200, seeds=2)
    built.compile(print)
    list(built.run())
    row = built.problem.observations.index({"turn": 2, "taken": [0, 0, 1]})
    legal = built.driver.env.legal_in(built.driver.copies.position, torch.tensor([row, 0]))
    assert legal.tolist() == [[True, True, False], [True, True, True]]


@pytest.mark.parametrize(
    ("env", "keys"),
    [(Walk(0.3), {"algo": "mc_control"}), (Shop, {"algo": "sarsa", "num_envs": 3})],
    ids=["walk", "shop"],
)
def test_eager_and_fused_give_the_same_bits(env, keys):
    assert_same_runs(*(rltorch.train(env=env, backend=backend, **QUICK, **keys) for backend in ("fused", "eager")))


def test_a_run_is_the_same_alone_in_a_batch_and_resumed(monkeypatch):
    keys = {"env": lambda: Walk(0.3), "eval_episodes": 30, "explore.epsilon": 1}
    batch = rltorch.train(**keys, steps=400, seeds=3)
    rltorch.train(**keys, steps=151, seeds=1, first_run=2, out="run")
    monkeypatch.setattr(tensor_play, "MOST_EPISODES", 16)
    alone = rltorch.train(env=keys["env"], resume="run", steps=400)
    assert torch.equal(alone.q[0, 0], batch.q[0, 2])
    assert alone.metrics["greedy_value"].item() == pytest.approx(batch.metrics["greedy_value"][0, 2].item(), rel=1e-12)
    assert alone.metrics["greedy_value"] != alone.choosing["greedy_value"]


def test_a_time_limit_starts_a_new_episode_from_a_start_of_any_dtype():
    class Climb(Walk):
        observation_space = Box(0, 2, (1,))
        time_limit = 3

        def reset(self, random):
            return 0

        def step(self, x, action, random):
            return x + 0.5, x, False

    result = rltorch.train(env=Climb, episodes=4, seeds=2)
    assert (result.episode_return == 1.5).all()
    assert (result.metrics["greedy_return"] == 1.5).all()
    assert "never_finishes" not in result.metrics


def test_an_edit_changes_the_identity():
    def identity(env):
        return trainer(env=env, **QUICK).problem.identity

    paid_more = walk(step=lambda self, *given: (lambda x, reward, end: (x, 2 * reward, end))(*Walk.step(self, *given)))
    assert identity(Walk) == identity(Walk())
    drawn = walk(__init__=lambda self: Walk.__init__(self, torch.rand(())))
    assert identity(drawn) == identity(drawn)
    assert len({identity(env) for env in (Walk, Walk(0.2001), paid_more)}) == 3


def test_what_cannot_be_traced_runs_eagerly_and_repeats():
    env = walk(step=lambda self, x, action, random: (x, torch.rand(len(x)), False), time_limit=3)
    results = []
    for _ in range(2):
        torch.rand(1)
        with pytest.warns(UserWarning, match="eagerly.*rand"):
            results.append(rltorch.train(env=env, **QUICK))
    assert_same_runs(*results)
    assert_mean(results[0].metrics["reward_per_step"], 0.5, 0.02)


@pytest.mark.parametrize(
    ("space", "bins"),
    [(Box(-1, 3, (2,)), [3, 2]), (Dict({"b": Discrete(2, start=4), "a": Tuple([MultiDiscrete([2, 3])])}), None)],
)
def test_actions_arrive_as_the_policy_gives_them(space, bins):
    actions = action_bins.actions(space, bins)
    batch = numbering.value(actions, torch.arange(actions.size, dtype=torch.int32))
    assert numbering.row(numbering.items(actions), numbering.columns(actions, batch)).tolist() == [*range(actions.size)]
    if bins:
        assert batch.tolist() == [actions.value(k).tolist() for k in range(6)]
        assert batch[[0, -1]].tolist() == [[-1, -1], [3, 3]]


def stepping(function):
    return {"step": lambda self, x, action, random: function(x, random)}


def seldom(random):
    """Too seldom for the trial that comes before training."""
    return random.uniform() < 1e-5


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (stepping(lambda x, _: (x, x, False, False)), "returns 4 values"),
        (stepping(lambda x, _: (x, x[:, None], False)), r"reward .* \[batch, 1\]"),
        (stepping(lambda x, _: (x[:, None] + x, 0, False)), r"state .* \[batch, batch\]"),
        (stepping(lambda x, _: ((x, x), 0, False)), "the same form"),
        (stepping(lambda x, _: (x, x > 0, x)), "floats as `terminated`"),
        (stepping(lambda x, _: (x, x / 0, False)), "NaN or infinite"),
        (stepping(lambda x, _: (x + 0.5, 0, False)), "outside its space.* from -1 to 1"),
        (stepping(lambda x, random: (torch.where(seldom(random), torch.nan, x), 0, False)), "outside its space"),
        ({"observation_space": Discrete(3), "bins": None}, "a whole number from 0 to 2"),
        ({"observation_space": Box(-1, 1, (2,))}, "2 numbers where it has 1"),
        ({"legal": lambda self, x: torch.stack([x < 0.5] * 2, 1)}, "dead end"),
        ({"legal": lambda self, x: x < 0.5}, r"\[batch, 2\]"),
        ({"reset": lambda self: 0}, r"reset\(self, random\)"),
        ({"reset": lambda self, random: None}, "is a NoneType"),
        ({"action_space": 2}, "must set action_space"),
        ({"bins": None}, "env.bins"),
    ],
)
def test_a_mistake_gets_a_short_error(attributes, message):
    with pytest.raises(rltorch.UserError, match=message) as caught:
        rltorch.train(env=walk(**attributes), steps=200_000, seeds=16)
    assert len(str(caught.value)) < 200
    assert not hasattr(caught.value, "result")
