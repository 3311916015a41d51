"""Models as pymdptoolbox and QuantEcon hold them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import rltorch
from rltorch import MDP

# pymdptoolbox's forest: [action, state, next_state] and [state, action].
FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
TIMBER = np.array([[0, 0], [0, 1], [4, 2]])
BY_OUTCOME = TIMBER.T[:, :, None].repeat(3, 2)


def in_object_array(matrices):
    array = np.empty(len(matrices), dtype=object)
    for k, matrix in enumerate(matrices):
        array[k] = matrix
    return array


def matrices(array):
    return [sparse.csr_matrix(part) for part in array]


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [
        (FOREST, TIMBER),
        (FOREST, TIMBER.T),
        (FOREST, BY_OUTCOME),
        (FOREST.swapaxes(0, 1), BY_OUTCOME.swapaxes(0, 1)),
        (torch.tensor(FOREST), torch.tensor(TIMBER)),
        (matrices(FOREST), sparse.coo_array(TIMBER)),
        (tuple(matrices(FOREST)), matrices(BY_OUTCOME)),
        (in_object_array(matrices(FOREST)), in_object_array(BY_OUTCOME)),
    ],
)
def test_the_forest(transitions, rewards):
    solution = rltorch.solve(MDP.from_arrays(transitions, rewards), 0.9)
    assert solution.v.tolist() == pytest.approx([26.244, 29.484, 33.484])


def test_putermans_example_in_both_of_quantecons_forms():
    product = MDP.from_arrays([[(0.5, 0.5), (0, 1)], [(0, 1), (7, 7)]], [[5, 10], [-1, -np.inf]], action_first=False)
    rows = sparse.csr_matrix([(0, 1), (0.5, 0.5), (0, 1)])
    pairs = MDP.from_arrays(rows, [-1, 5, 10], s_indices=[1, 0, 0], a_indices=[0, 0, 1])
    assert product.fingerprint() == pairs.fingerprint()
    assert product.legal.tolist() == [[True, True], [True, False]]
    assert rltorch.solve(product, 0.95).v.tolist() == pytest.approx([-60 / 7, -20])


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_every_form_gives_the_same_model(states, actions, seed):
    random = np.random.default_rng(seed)
    p, r = random.dirichlet(np.ones(states), (states, actions)), random.normal(size=states)
    table = {
        s: {a: [(p[s, a, to], to, r[s], False) for to in range(states)] for a in range(actions)} for s in range(states)
    }
    forms = [
        MDP.from_arrays(p, r, action_first=False),
        MDP.from_arrays(p.swapaxes(0, 1), r[:, None].repeat(actions, 1), action_first=True),
        MDP.from_arrays(matrices(p.swapaxes(0, 1)), r, action_first=True),
    ]
    assert {mdp.fingerprint() for mdp in forms} == {MDP.from_dict(table).fingerprint()}


def test_one_state_and_one_action_can_be_read_only_one_way():
    assert rltorch.solve(MDP.from_arrays([[[1]]], [[1]]), 0.5).value == pytest.approx(2)


def test_sparse_matrices_stay_sparse():
    ring = sparse.eye_array(100_000, format="csr")[np.roll(np.arange(100_000), 1)]
    assert len(MDP.from_arrays([ring, ring.T], [ring, ring]).pair) == 200_000


@pytest.mark.parametrize("own_row", [[0, 0, 1], [1, 0, 0], [0, 0, 0]])
def test_rewards_on_a_terminal_states_own_row(own_row):
    arguments = ([[[0, 1, 0]], [[0, 0, 1]], [own_row]], [-1, -1, 8], [2])
    with pytest.raises(rltorch.UserError, match=r"State 2 .* pays 8.*terminal_pays=False.*terminal_pays=True"):
        MDP.from_arrays(*arguments)
    for pays, v in ((False, [-1.5, -1, 0]), (True, [0.5, 3, 8])):
        mdp = MDP.from_arrays(*arguments, terminal_pays=pays)
        assert rltorch.train(env=mdp, algo="policy_iteration", gamma=0.5).v.flatten().tolist() == pytest.approx(v)
        assert rltorch.solve(mdp, 0.5).v[:2].tolist() == pytest.approx(v[:2])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((FOREST[[0, 1, 1]], np.ones(3)), {}, "two ways. Give action_first=False"),
        ((matrices(FOREST[[0, 1, 1]]), np.ones(3)), {}, "two ways"),
        ((FOREST, TIMBER), {"action_first": False}, "does not fit"),
        ((TIMBER, FOREST), {}, r"transitions has shape \[3, 2\]"),
        ((FOREST, np.ones(2)), {}, r"rewards has shape \[2\]"),
        ((FOREST * 0, TIMBER), {}, "only zeros"),
        ((FOREST, [0, -np.inf, 0]), {}, "state 1, which is a dead end"),
        ((FOREST, [0, np.inf, 0]), {}, "a reward is inf"),
        ((FOREST, TIMBER), {"states": list("abcd")}, "have 3 states"),
        ((FOREST, TIMBER), {"terminal_pays": True}, "no effect without terminal"),
        ((np.eye(2), [1, 2]), {"s_indices": [0, 0], "a_indices": [1, 1]}, "state 0, action 1 twice"),
        ((np.eye(2), [1, 2]), {"s_indices": [0, 2], "a_indices": [0, 0]}, "states below 2"),
        ((np.eye(2), [1, 2]), {"s_indices": [0, 1]}, r"a_indices \[\]"),
    ],
)
def test_doubtful_arrays_are_refused(arguments, options, message):
    with pytest.raises(rltorch.UserError, match=message):
        MDP.from_arrays(*arguments, **options)
