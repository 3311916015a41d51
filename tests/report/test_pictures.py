"""Which run is pictured, where its states go, and what things are called."""

import numpy as np
import pytest
from helpers import trainer

import rltorch
from rltorch.envs.spaces import Bins, Integers, Product
from rltorch.report import layouts, names, pictures


def test_the_picture_is_of_the_median_seed_and_says_so():
    result = rltorch.train(env="frozen_lake", steps=8000, seeds=9, log_points=1)
    scores = result.metrics["greedy_return"][0]
    learned, _ = pictures.maps_of(result, 0)
    seed = int(learned.title.split("seed ")[1].split(",")[0])
    assert scores[seed] == scores.median() < scores.max()
    assert learned.actions.equal(result.actions[0, seed])
    assert "the median of 9" in learned.title


def test_every_optimal_action_is_drawn():
    result = rltorch.train(env="cliff_walking", steps=10, seeds=1, log_points=1)
    ties = pictures.exact_map(result, 0).ties
    assert (ties[0].tolist(), ties[36].tolist()) == ([False, True, True, False], [True, False, False, False])


def test_taxi_has_its_walls_and_depots():
    result = rltorch.train(algo="value_iteration")
    plan = layouts.plan(result.layout, result.observation_space, result.action_space, 500)
    assert plan.fences == [(0, 1), (1, 1), (3, 0), (3, 2), (4, 0), (4, 2)]
    assert [plan.marks[plan.grids[0][row][column]] for row, column in [(0, 0), (0, 4), (4, 0), (4, 3)]] == list("RGYB")


def test_the_parts_of_an_observation_are_the_axes():
    plan = layouts.plan(None, Product([Integers(21), Integers(31)]), Integers(2), 21 * 31)
    assert np.array_equal(plan.grids, np.arange(21 * 31).reshape(1, 21, 31))

    space = Product([Integers(2), Bins(4, 0, 4), Bins(1, 0, 1), Bins(3, -3, 3)])
    plan = layouts.plan(None, space, Integers(2), space.size)
    assert (plan.titles, plan.row_labels, plan.column_labels) == (
        ["0", "1"],
        ["3.5", "2.5", "1.5", "0.5"],
        ["-2", "0", "2"],
    )
    assert plan.grids[1][0][1] == space.index((1, 3.5, 0.5, 0))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"env": "frozen_lake_8x8"}, ["q_learning,frozen_lake_8x8"]),
        ({"env": "FrozenLake-v1", "env.kwargs.is_slippery": False}, ["q_learning,frozen_lake,is_slippery=False"]),
        ({"env": "random_walk", "env.size": 19, "algo": "sarsa"}, ["random_walk,size=19"]),
        ({"env": "gridworld", "gamma": [0.5, 1]}, ["gamma=0.5,q_learning,gridworld", "gamma=1,q_learning,gridworld"]),
    ],
)
def test_a_runs_name_says_each_thing_once(keys, expected):
    config = trainer(seeds=1, **keys).config
    assert names.runs(config, names.environment(config), "0_algo=sarsa") == expected


def test_lakes_of_one_id_have_different_names():
    maps = (["SFFF", "FFFF", "FFFF", "FFFG"], ["SFFF", "FHFF", "FFFF", "FFFG"])
    a, b = (names.environment(trainer(env="frozen_lake", seeds=1, **{"env.kwargs.desc": m}).config) for m in maps)
    assert a != b
    assert len(a) == len("frozen_lake,1234")
