"""Where curves have their points."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch.training import schedule


def planned(steps, cost, log_points=50, seeds=1024):
    config = SimpleNamespace(steps=steps, episodes=None, num_envs=1, log_points=log_points, seeds=seeds)
    grader = SimpleNamespace(cost=cost, cells=3000, settings=[{}], player=None, asked={})
    return schedule.Schedule(config, grader, "step", ticks_per_step=1, live=False)


@given(st.integers(1, 2 * 10**9), st.integers(100, 10**7), st.integers(1, 200))
def test_grading_keeps_to_its_budget_and_to_points_that_are_reached(steps, cost, log_points):
    plan, reached = planned(steps, cost, log_points), [0]
    while reached[-1] < steps:
        reached.append(plan.next_point(reached[-1]))
    assert len(reached) - len(plan.early) - 1 == min(log_points, steps)
    assert plan.snapshots <= plan.graded <= set(reached[:-1])
    assert len(plan.graded - {0}) * cost <= max(steps / 40, 25_000)


def test_a_long_job_is_graded_before_its_first_regular_point():
    plan = planned(10**9, cost=15_000)
    assert plan.early == [2 * 10**7 >> k for k in range(9, 0, -1)]


@pytest.mark.parametrize("keys", [{}, {"q_spread": 1}])
def test_the_grades_at_step_0_are_those_of_each_untrained_run(keys):
    keys = keys | {"env": "frozen_lake", "seeds": 6, "q_init": [0, 1], "steps": 2, "log_points": 2, "lr.alpha": 1e-30}
    result = rltorch.train(**keys)
    curve = result.curves["q_error"]
    assert curve.x.tolist() == [0, 1, 2]
    assert curve.y[..., 0].numpy() == pytest.approx(result.metrics["q_error"].numpy())
