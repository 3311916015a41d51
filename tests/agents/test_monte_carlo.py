import pytest
import torch
from helpers import assert_mean, assert_same_runs, maze, trainer
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import fuse

approx = pytest.approx
TRAJECTORIES = [[int(cell) for cell in path] for path in ("125456369", "1236325878569", "1252369", "12545236585632569")]
CELLS = [6, 7, 8, 3, 4, 5, 0, 1, 2]  # the state of cells 1 to 9, which count from the bottom row


@pytest.mark.parametrize(("visit", "value", "visits"), [("first", -9.5, 4), ("every", -7.75, 8), ("last", -5, 4)])
def test_the_four_trajectories(visit, value, visits):
    found = rltorch.mc_values(TRAJECTORIES, visit=visit)
    assert (found.values[1], found.values[2], found.visits[2], found.values[9]) == (-10.5, value, visits, 0)


def test_labels_terminal_rewards_and_discounting():
    found = rltorch.mc_values(
        [["a", "b", "won"], ["a", "lost"]], [[1, 2], [0]], terminal_rewards={"won": 10}, gamma=0.5
    )
    assert found.values == {"a": (1 + 0.5 * 12 + 0) / 2, "b": 12, "won": 0, "lost": 0}
    assert rltorch.mc_values(torch.tensor([[0, 1], [0, 1]])).visits[0] == 2
    with pytest.raises(rltorch.UserError, match="Trajectory 1 has 2 states and 2 rewards"):
        rltorch.mc_values([["a", "b"]], [[1, 2]])
    assert rltorch.mc_values([[[0, 0], [0, 1]]]).values == {(0, 0): -1, (0, 1): 0}
    for mistake in ([[1, 2, 3]], [["home", "work"]], [[[1, 2], [1, 3]], [1, 0]]):
        with pytest.raises(rltorch.UserError, match="a list for each trajectory"):
            rltorch.mc_values(*mistake)


@given(st.integers(0, 100), st.sampled_from(["first", "every", "last"]), st.sampled_from([0.8, 1]))
def test_the_batched_learner_equals_the_plain_function(seed, visit, gamma):
    built = trainer(
        algo={"name": "mc_eval", "visit": visit},
        env="gridworld",
        gamma=gamma,
        episodes=4,
        seeds=1,
        seed=seed,
        log_points=1,
    ).driver
    loop, c, paths = fuse.fused_loop(built.step, built.copies), built.copies, [[], [], [], []]
    while built.busy(c):
        paths[c.tally.episodes].append(int(c.position.state))
        loop.advance(1)
    expected = rltorch.mc_values([[*path, 2] for path in paths], gamma=gamma, visit=visit).values
    assert built.blueprint.agent.V.whole.flatten().tolist() == approx(
        [expected.get(state, 0) for state in range(9)], rel=1e-5
    )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"algo.visit": "first"}, [-18, -17, -15, -17, -15, -11, -15, -11, 0]),
        ({"algo.visit": "every", "algo.starts": "env"}, [-18, -17, -15, -17, -15, -11, -15, -11, 0]),
        ({"env.blocked": "stay"}, [-27, -25, -22.5, -25, -21.5, -16, -22.5, -16, 0]),
        ({"algo.visit": "last"}, [-8, -6.138, -6.9, -6.138, -3.857, -3.765, -6.9, -3.765, 0]),
        ({"algo.policy": "optimal"}, [-4, -3, -2, -3, -2, -1, -2, -1, 0]),
    ],
    ids=str,
)
def test_values_on_the_3x3_grid(keys, expected):
    result = rltorch.train(algo="mc_eval", env="gridworld", steps=300_000, **keys)
    for state, value in zip(CELLS, expected, strict=True):
        assert_mean(result.v[0, :, state], value, 0.0005)
    if keys.get("algo.visit") != "last":
        assert result.true_v[0, CELLS].tolist() == approx(expected)


def test_the_4x4_grid_with_two_goals():
    env = {"name": "gridworld", "map": ["G...", "....", ".S..", "...G"], "blocked": "stay"}
    result = rltorch.train(algo="mc_eval", env=env, steps=200_000)
    for state, value in enumerate([0, -14, -20, -22]):
        assert_mean(result.v[0, :, state], value)


def test_a_cut_return_is_completed_with_the_estimate():
    result = rltorch.train(
        algo={"name": "mc_eval", "max_length": 10}, env="gridworld", lr={"name": "polynomial", "power": 0.7}
    )
    assert result.metrics["episode_length"].max() < 10
    assert result.v[0, :, 6].mean().item() == approx(-18, abs=0.05)


def test_unknown_and_unreachable_states_are_reported():
    env = {"name": "gridworld", "map": ["S.G.X.", "XXXXX."]}
    result = rltorch.train(algo={"name": "mc_eval", "starts": "env"}, env=env, steps=1000, seeds=2, out="run")
    assert result.v[0, 0].isnan().nonzero().flatten().tolist() == [3, 5, 11]
    assert result.unreachable.nonzero().flatten().tolist() == [5, 11]
    statuses = [line.rsplit(",", 1)[1] for line in (result.folder / "policy.csv").read_text().splitlines()[1:7]]
    assert statuses == ["known", "known", "no decision", "unknown", "no decision", "unreachable"]


def test_the_policy_of_an_earlier_run_can_be_evaluated():
    earlier = rltorch.train(env="frozen_lake", steps=100_000, seeds=4, out="earlier")
    keys = {"algo": {"name": "mc_eval", "policy": "earlier"}, "steps": 100_000}
    result = rltorch.train(env="frozen_lake", **keys)
    assert result.optimal[0]["start_value"] == approx(earlier.metrics["greedy_value"][earlier.best()].item())
    assert result.metrics["start_value"].mean().item() == approx(result.optimal[0]["start_value"], abs=0.01)
    with pytest.raises(rltorch.UserError, match="another environment"):
        rltorch.train(env="taxi", **keys)


def share_optimal(result):
    return (result.metrics["greedy_return"] >= result.optimal[0]["greedy_return"] - 1e-6).double().mean()


@pytest.mark.parametrize("env", ["gridworld", "airline"])
@pytest.mark.parametrize("algo", ["mc_gpi", "mc_control"])
def test_defaults_find_the_optimum(algo, env):
    assert share_optimal(rltorch.train(algo=algo, env=env, seeds=100)) >= 0.99


@pytest.mark.parametrize(
    ("size", "spacing", "blocked"), [(10, 1, "illegal"), (10, 2, "stay"), (19, 2, "illegal"), (21, 2, "stay")]
)
def test_policy_iteration_solves_mazes(size, spacing, blocked):
    result = rltorch.train(
        algo="mc_gpi", env={"name": "gridworld", "map": maze(size, size, spacing), "blocked": blocked}, seeds=100
    )
    assert share_optimal(result) >= 0.99
    assert result.metrics["policy_stable"].mean() >= 0.99
    assert len(result.history["v"]) == min(result.metrics["rounds"][0, 0], 100)


def test_policy_iteration_says_when_the_budget_ended_first():
    result = rltorch.train(algo="mc_gpi", env={"name": "gridworld", "map": maze(21, 0)}, steps=5000, seeds=3)
    assert not result.metrics["policy_stable"].any()
    assert "the budget ended in 3" in result.notes[0]


def test_last_visit_misleads_on_the_airline():
    values = rltorch.train(algo={"name": "mc_eval", "policy": "optimal", "visit": "last"}, env="airline", steps=100_000)
    assert_mean(values.v[0, :, 0], -3.5)
    assert values.optimal[0]["value"] == approx(-6.5)
    improved = rltorch.train(algo={"name": "mc_gpi", "visit": "last"}, env="airline")
    assert improved.metrics["greedy_return"].mean().item() == approx(-9)


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    "algo",
    [
        {"name": "mc_gpi", "round_steps": 60},
        {"name": "mc_eval", "visit": "last"},
        {"name": "mc_eval", "visit": "every", "policy": "optimal"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*each copy")
def test_fused_equals_eager(algo, num_envs):
    keys = {"algo": algo, "env": "airline", "steps": 301, "seeds": 9, "num_envs": num_envs, "log_points": 4}
    assert_same_runs(rltorch.train(backend="fused", **keys), rltorch.train(backend="eager", **keys))


def test_memory_does_not_grow_with_the_budget():
    short, long = (trainer(algo="mc_control", env="gridworld", steps=steps).driver.tensors() for steps in (1000, 10**9))
    assert {name: t.shape for name, t in short.items()} == {name: t.shape for name, t in long.items()}


@pytest.mark.parametrize("keys", [{"env": "windy_gridworld"}, {"env": "cliff_walking"}, {"env": "taxi", "gamma": 1}])
def test_evaluation_is_right_by_default_where_random_walks_are_long(keys):
    result = rltorch.train(algo="mc_eval", seeds=32, **keys)
    assert_mean(result.metrics["start_value"], result.optimal[0]["start_value"])
    assert not any("were cut" in note for note in result.notes)


def test_evaluation_points_out_many_cut_episodes():
    result = rltorch.train("algo=mc_eval", "env=cliff_walking", "env.time_limit=50", steps=5000, seeds=2)
    assert any("cut at 50 steps" in note for note in result.notes)


def test_a_job_that_stops_before_its_last_tenth_has_no_late_return():
    result = rltorch.train(algo="mc_gpi", env="gridworld", seeds=2)
    assert result.metrics["policy_stable"].all()
    assert result.metrics["late_return"].isnan().all()
