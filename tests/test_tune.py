"""The search: what it tries, how it ranks, and that its command repeats the winner."""

import csv
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import pytest
import torch
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from helpers import assert_same_runs, random_mdp
from hypothesis import given
from hypothesis import strategies as st

import rltorch
from rltorch import api, envs
from rltorch.cli import main
from rltorch.config import compose, overrides
from rltorch.training import defaults
from rltorch.tuning import search, tune
from rltorch.tuning.command import command
from rltorch.tuning.rewards import reward_range
from rltorch.tuning.space import SearchSpace, binnings
from rltorch.tuning.trials import Trial, Trials

FIXED = {"explore.decay": "none", "explore.epsilon": 0.1, "q_init": 0, "lr.alpha": 0.5}


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr(search, "ROUNDS", 2)
    monkeypatch.setattr(search, "MOST_SEEDS", 4)
    monkeypatch.setattr(tune, "CANDIDATES", 40)


def job(**keys):
    keys = api.as_values((), keys)
    config = compose.build(keys).config
    problem = envs.load(config.env)
    return keys, defaults.resolve(config, problem), problem


def candidates(most=200, **keys):
    keys, config, problem = job(**keys)
    found = SearchSpace(config, set(keys), reward_range(problem), 1000).candidates(most)
    for candidate in found[::7]:
        assert len(compose.build(keys | candidate).config.settings()) == 1
    return found


def values(found, key):
    return {candidate.get(key) for candidate in found}


def test_the_defaults_come_first_and_optimism_follows_the_rewards():
    found = candidates(env="taxi")
    assert found[0] == {"lr": "constant", "lr.alpha": 0.1, "explore.decay": "none", "explore.epsilon": 0.1, "q_init": 0}
    assert values(found, "q_init") == {0, 20, 2000}
    assert values(candidates(env="taxi", gamma=1), "q_init") == {0, 20, 4000}
    assert values(candidates(env="cartpole"), "q_init") == {0, 1, 100}
    assert values(candidates(env="taxi", explore="boltzmann"), "explore.temperature") == {0.2, 2, 10, 40}


def test_what_the_user_set_stays_and_lists_are_the_candidates():
    found = candidates(most=10, env="frozen_lake", q_init=3, **{"lr.alpha": [k / 20 for k in range(1, 13)]})
    assert values(found, "q_init") == {None}
    assert values(found, "lr") == {"constant"}
    assert values(found, "lr.alpha") == {k / 20 for k in range(1, 13)}


@pytest.mark.parametrize(
    "keys",
    [{"algo": algo} for algo in ("actor_critic", "mc_control", "mc_gpi", "td_eval", "speedy_q")]
    + [{"explore": "ucb"}, {"lr": "harmonic"}, {"lr": "inverse_time", "lr.a": 5}]
    + [{"explore.decay": decay} for decay in ("linear", "exponential", "visits", "inverse_time")],
    ids=str,
)
def test_candidates_hold_only_keys_with_an_effect(keys):
    assert len(candidates(env="frozen_lake", **keys)) > 3


def test_a_batch_of_candidates_scores_as_each_does_alone():
    keys, config, problem = job(env="frozen_lake", steps=5000, seeds=2)
    trials = [
        Trial({"lr.alpha": 0.5, "q_init": 0, "gamma": 0.9, "explore.decay": "none", "explore.epsilon": 0.5}),
        Trial({"lr.alpha": 1e-4, "q_init": 1, "gamma": 0.99, "explore.decay": "linear", "explore.epsilon": 1}),
    ]
    assert list(Trials(keys, replace(config, gamma=(0.9, 0.99)), problem, 1, print).run(trials, 3)) == [2]
    for trial in trials:
        alone = rltorch.train(**keys | trial.keys | {"seeds": 3, "first_run": 2, "log_points": 5})
        assert torch.equal(trial.scores[0][:, 0], alone.metrics["greedy_return"][0])
        moves = alone.curves["start_value"].y[0, :, -5:].double().diff().abs().mean(-1)
        assert torch.equal(trial.scores[0][:, -1], -moves)


def test_it_solves_a_lake_that_the_defaults_cannot_and_its_command_repeats(monkeypatch, capsys):
    def run(arguments):
        monkeypatch.setattr(sys, "argv", arguments)
        main()
        return capsys.readouterr().out.splitlines()

    rows = ",".join(generate_random_map(12, 0.7, 1))
    keys = ["env=frozen_lake", f"+env.kwargs.desc=[{rows}]", "+env.kwargs.is_slippery=false", "steps=60000", "seeds=8"]
    assert rltorch.train(*keys).score() < 0.5
    printed = run(["rltorch", "tune", *keys, "out=tuned"])
    tuned = rltorch.load("tuned")
    assert tuned.metrics["greedy_value"].mean() > 0.99 * tuned.optimal[0]["value"]
    run([*shlex.split(printed[-1]), "out=again"])
    assert_same_runs(tuned, rltorch.load("again"))
    tried = list(csv.DictReader(Path("tuned/tuning.csv").read_text().splitlines()))
    assert [row["seeds"] for row in tried] == ["8"] * 8 + ["4"] * 32


@pytest.mark.parametrize(("metric", "epsilon"), [("online_return", 0.01), ("-online_return", 1)])
def test_the_metric_chooses(metric, epsilon, capsys):
    keys = FIXED | {"explore.epsilon": [0.3, 0.01, 1]}
    result = rltorch.tune(env="cliff_walking", metric=metric, steps=50_000, seeds=2, **keys)
    assert result.settings[0]["explore.epsilon"] == epsilon
    assert f" explore.epsilon={epsilon} " in capsys.readouterr().out


def test_ties_go_to_the_setting_that_was_right_all_along():
    """All end on the one best path. With small steps it takes most of the budget to find."""
    keys = FIXED | {"lr.alpha": [0.02, 1], "explore.epsilon": 0.1}
    result = rltorch.tune(env="cliff_walking", steps=150_000, seeds=2, out="run", **keys)
    assert [row["greedy_value"] for row in csv.DictReader(Path("run/tuning.csv").read_text().splitlines())] == [
        "-13"
    ] * 2
    assert result.settings[0]["lr.alpha"] == 1


class Overshoot(rltorch.Agent):
    gain: float = 1

    def setup(self, states, actions):
        self.Q = rltorch.Values(states, actions)

    def learn(self, t, random):
        self.Q.update((t.state, t.action), t.reward + self.gain * self.Q[t.state, t.action])


def test_a_setting_that_diverges_loses(capsys):
    keys = FIXED | {"env": random_mdp(0), "algo": Overshoot, "steps": 5000, "seeds": 2}
    assert rltorch.tune(**keys, **{"algo.gain": [9, 0.5]}).config["algo.gain"] == 0.5
    assert capsys.readouterr().out.startswith("rltorch.train(**{")
    with pytest.raises(rltorch.UserError, match="in every setting"):
        rltorch.tune(**keys, **{"algo.gain": [9, 8]})


class Quarter(rltorch.Environment):
    """Say whether x is in the lowest quarter, which six equal bins cannot tell."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    time_limit = 1

    def reset(self, random):
        return random.uniform()

    def step(self, x, action, random):
        return x, ((x < 0.25) == (action == 1)).float(), True


def test_bins_are_searched_where_none_are_given(monkeypatch):
    monkeypatch.setattr(search, "ROUNDS", 1)
    monkeypatch.setattr(search, "STEPS_A_CELL", 400)
    result = rltorch.tune(env=Quarter, steps=5000, seeds=2, **FIXED)
    assert result.config["env.bins"] == [4]
    assert result.score() == 1


def test_other_bins_fit_the_budget():
    assert binnings([1, 6], 20) == [[3, 3], [4, 4], [1, 3], [1, 9], [1, 12], [3, 6]]


def test_a_live_environment_gets_a_small_budget(monkeypatch):
    monkeypatch.setattr(tune, "LIVE_STEPS", 200)
    monkeypatch.setattr(search, "MOST_SEEDS", 1)
    monkeypatch.setattr(search, "ROUNDS", 1)
    keys = {"env.model": "live", "lr": "constant", "eval_episodes": 1}
    result = rltorch.tune(env="frozen_lake", out="run", **keys)
    assert (result.config["steps"], result.config["seeds"]) == (200, tune.LIVE_SEEDS)
    assert len(Path("run/tuning.csv").read_text().splitlines()) == 1 + tune.LIVE_CANDIDATES


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text("aS.#/ ,=:'\"\\[]{}*-1é", max_size=6) | st.sampled_from(["null", "true", "1e3", "007"])


@given(st.lists(st.recursive(SCALARS | TEXTS, st.lists, max_leaves=4), min_size=8, max_size=8))
def test_a_shell_and_hydra_read_the_command_back(items):
    keys = {f"env.kwargs.k{number}": item for number, item in enumerate(items)}
    assert overrides.as_values(overrides.parse(shlex.split(command(keys))[1:])) == keys


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"algo": "value_iteration"}, "nothing to tune"), ({"resume": "x"}, "resume"), ({"out": "."}, "not empty")],
)
def test_refusals_come_before_the_search(keys, message):
    Path("file").touch()
    with pytest.raises(rltorch.UserError, match=message):
        rltorch.tune(**keys)
