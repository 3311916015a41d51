import math

import numpy as np
import pytest
import torch

import rltorch
from rltorch import MDP


@pytest.mark.parametrize("terminal", [2, [2], {2}, [-1], ["z"], [0, 0, 1], [False, False, True], np.array([0.0, 0, 1])])
def test_terminal_states_may_be_listed_or_flagged(terminal):
    transitions = np.eye(3)[[[1], [2], [0]]]
    mdp = MDP.from_arrays(transitions, np.ones((3, 1)), terminal, states=["x", "y", "z"])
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
        ([(1, -1, 0, True)], "numbered from 0"),
        ([(1, 10**9, 0, True)], "too large"),
    ],
)
def test_a_faulty_model_is_refused(outcomes, message):
    with pytest.raises(rltorch.UserError, match=message):
        MDP.from_dict({0: {0: outcomes}})


LOOP = {0: {0: [(1, 1, 0, False)]}, 1: {0: [(1, 0, 1, True)]}}


def test_numpy_integers_serve_as_sizes():
    mdp = MDP.from_dict(LOOP, states=np.int64(2), time_limit=np.int64(5))
    assert repr((mdp.n_states, mdp.time_limit)) == "(2, 5)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: rltorch.solve(LOOP), "from_dict"),
        (lambda _: MDP.from_dict(LOOP, states=["a", "b"], start=["a", "b"]), "The start must be"),
        (lambda _: MDP.from_arrays([[[1]], [[0, 1]]], [[0], [0]]), "equal length"),
        (lambda grid: rltorch.greedy_policy(grid, torch.zeros(4)), r"shape \[9, 4\]"),
        (lambda grid: rltorch.q_from_v(grid, torch.zeros(4), 1), r"shape \[9\]"),
        (lambda grid: rltorch.q_from_v(grid, torch.zeros(9), 7), "gamma=7"),
    ],
)
def test_a_wrong_argument_gets_a_clear_error(call, message):
    with pytest.raises(rltorch.UserError, match=message):
        call(rltorch.make_mdp("gridworld"))
