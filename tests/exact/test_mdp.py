import json
import math

import numpy as np
import pytest
import torch

import rltorch
from rltorch import MDP


@pytest.mark.parametrize("terminal", [2, [2], {2}, [-1], ["z"], [0, 0, 1], [False, False, True], np.array([0.0, 0, 1])])
def test_terminal_states_may_be_listed_or_flagged(terminal):
    transitions = np.eye(3)[[[1], [2], [0]]]
    mdp = MDP.from_arrays(transitions, [[1], [1], [0]], terminal, states=["x", "y", "z"])
    assert rltorch.solve(mdp, 0.5).value == 1.5


@pytest.mark.parametrize(("terminal", "message"), [([0, 1], "states or flags"), ([5], "holds 5"), (["z"], "holds 'z'")])
def test_unclear_terminal_states_are_refused(terminal, message):
    with pytest.raises(rltorch.UserError, match=message):
        MDP.from_arrays(np.eye(2)[:, None], np.ones((2, 1)), terminal)


def test_arrays_and_dicts_give_the_same_model():
    transitions, rewards = np.zeros((3, 2, 3)), np.array([[1, 0], [2, 0], [0, 0]])
    transitions[0, 0, [1, 2]], transitions[0, 1, 0], transitions[1, 0, 2], transitions[2, :, 2] = 0.5, 1, 1, 1
    table = {0: {0: [(0.5, 1, 1, False), (0.5, 2, 1, True)], 1: [(1, 0, 0, False)]}, 1: {0: [(1, 2, 2, True)]}}
    for mdp in (MDP.from_arrays(transitions, rewards), MDP.from_dict(table)):
        assert rltorch.solve(mdp, 0.5).v.tolist() == [1.5, 2, 0]
        assert (mdp.legal[1].tolist(), mdp.acts.tolist()) == ([True, False], [True, True, False])


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, 0, 0, True)], "state 0, action 0, the probabilities sum to 0.5"),
        ([(1.5, 0, 0, True), (-0.5, 0, 0, True)], "a probability is 1.5"),
        ([(1, 0, math.nan, True)], "a reward is nan"),
        ([(1, 1, 0, False)], "state 1, which is a dead end"),
        ([(1, 0, 0)], "must be a list of"),
        ([(1, 0, True, -5)], "terminated is -5"),
        ([(1, [0, 1], 0, True)], "strings or tuples"),
        ([(1, 10**9, 0, True)], "too large"),
    ],
)
def test_a_faulty_model_is_refused(outcomes, message):
    with pytest.raises(rltorch.UserError, match=message):
        MDP.from_dict({0: {0: outcomes}})


LOOP = {0: {0: [(1, 1, 0, False)]}, 1: {0: [(1, 0, 1, True)]}}
ROOMS = {
    (0, 0): {"wait": [(1, (0, 0), 0, False)], (0, 1): [(1, (0, 1), 0, False)]},
    (0, 1): {"wait": [(1, "out", 2, True)], (0, 1): [(1, (0, 0), 0, False)]},
}


def test_a_policy_takes_and_returns_the_keys_of_a_dict():
    rltorch.train(env=MDP.from_dict(ROOMS), gamma=0.5, steps=2000, seeds=1, out="run", backend="eager", num_envs=50)
    policy = rltorch.load("run").policy()
    assert [policy((0, 0)), policy(np.array([0, 1]))] == [(0, 1), "wait"]


@pytest.mark.parametrize(("start", "value"), [(None, 1), ((0, 1), 2), (1, 2), ({(0, 0): 0.5, (0, 1): 0.5}, 1.5)])
def test_a_start_may_be_named(start, value):
    assert rltorch.solve(MDP.from_dict(ROOMS, start=start), 0.5).value == pytest.approx(value)


def test_negative_numbers_are_names():
    mdp = MDP.from_dict({1: {-1: [(1, 0, 3, False)]}, 0: {-1: [(1, -1, 4, True)], 1: [(1, 1, 0, False)]}}, start=0)
    result = rltorch.train(env=mdp, algo="policy_iteration", gamma=0.5)
    assert (result.optimal[0]["value"], result.policy()(0)) == (pytest.approx(4), -1)


def test_listed_names_give_the_order():
    mdp = MDP.from_dict(ROOMS, states=["out", (0, 1), (0, 0)], start=(0, 0))
    assert rltorch.solve(mdp, 0.5).v.tolist() == pytest.approx([0, 2, 1])


def test_a_dict_that_went_through_json_keeps_its_numbers():
    backward = json.loads(json.dumps(dict(reversed(LOOP.items()))))
    assert MDP.from_dict(backward).fingerprint() == MDP.from_dict(LOOP).fingerprint()


def test_numpy_integers_serve_as_sizes():
    mdp = MDP.from_dict(LOOP, states=np.int64(2), time_limit=np.int64(5))
    assert repr((mdp.n_states, mdp.time_limit)) == "(2, 5)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: rltorch.solve(LOOP), "from_dict"),
        (lambda _: MDP.from_dict(LOOP, states=["a", "b"], start=["a", "b"]), "The start must be"),
        (lambda _: MDP([0], [0], [-1], 1, 0, True), "numbered from 0"),
        (lambda _: MDP.from_dict(LOOP, states=["a", "a"]), "Two states are named 'a'"),
        (lambda _: MDP.from_dict(ROOMS, start=(5, 5)), r"\(5, 5\) is none of them"),
        (lambda _: MDP.from_dict(ROOMS, actions=["wait"]), r"action \(0, 1\), which actions= does not list"),
        (lambda _: MDP.from_dict(ROOMS, states=7), "P names 3 states"),
        (lambda _: MDP.from_arrays([[[1]], [[0, 1]]], [[0], [0]]), "equal length"),
        (lambda grid: rltorch.greedy_policy(grid, torch.zeros(4)), r"shape \[9, 4\]"),
        (lambda grid: rltorch.q_from_v(grid, torch.zeros(4), 1), r"shape \[9\]"),
        (lambda grid: rltorch.q_from_v(grid, torch.zeros(9), 7), "gamma=7"),
    ],
)
def test_a_wrong_argument_gets_a_clear_error(call, message):
    with pytest.raises(rltorch.UserError, match=message):
        call(rltorch.make_mdp("gridworld"))
