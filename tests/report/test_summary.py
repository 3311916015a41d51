"""What a person is told at the end of a job."""

import math

import pytest

import rltorch
from rltorch.report import stats, summary

QUICK = {"seeds": 4, "log_points": 1}


def test_a_solved_problem_leads_with_that_and_gets_no_advice():
    lines = summary.table(rltorch.train(env="cliff_walking", steps=100_000, **QUICK)).splitlines()
    assert lines[0] == "The mean greedy_return is optimal."
    assert not [line for line in lines if "tune" in line or "never_finishes" in line]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"env": "cliff_walking", "steps": 300}, ["In 100% of seeds", "rltorch tune env=cliff_walking"]),
        ({"env": "blackjack", "algo": "sarsa", "steps": 300}, ["far from", "rltorch tune env=blackjack algo=sarsa"]),
        ({"env": "frozen_lake", "steps": 3, "env.time_limit": 9}, ["ever saw a reward", "with your env.time_limit"]),
    ],
)
def test_a_failure_gets_one_line_of_advice(keys, words):
    (note,) = (note for note in rltorch.train(**keys, **QUICK).notes if "tune" in note)
    assert all(each in note for each in words)


def test_a_short_sighted_gamma_is_blamed_rather_than_the_learning():
    now_or_later = {0: {0: [(1, 0, 1, True)], 1: [(1, 1, 0, False)]}, 1: {0: [(1, 1, 5, True)], 1: [(1, 1, 5, True)]}}
    result = rltorch.train(env=rltorch.MDP.from_dict(now_or_later, start=0), gamma=0.1, steps=2000, **QUICK)
    assert summary.lead(result) == ["The mean greedy_return is 4 below the optimum of 5."]
    assert "about optimal for gamma=0.1" in result.notes[0]


def test_a_grid_is_judged_by_its_best_setting():
    result = rltorch.train("lr.alpha=[0.001,0.5]", env="cliff_walking", steps=20_000, **QUICK)
    assert summary.lead(result) == ["The mean greedy_return of the best setting, q_learning lr.alpha=0.5, is optimal."]
    assert not result.notes


def test_infinite_values_count_in_a_median():
    assert stats.percentiles([-math.inf, -math.inf, 3, math.nan]) == [-math.inf] * 3
    assert stats.percentiles([-math.inf, 1, 3])[1] == 1
