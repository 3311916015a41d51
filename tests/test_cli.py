import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, cli, command

import rltorch
from rltorch.cli import help_text, main
from rltorch.config import compose, schema
from rltorch.training import trainer


@pytest.fixture
def run(monkeypatch):
    """Run the command in this process, and return its exit status or error message."""

    def call(line):
        monkeypatch.setattr(sys, "argv", ["rltorch", *line.split()])
        monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
        monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "0")
        try:
            return main()
        except SystemExit as stop:
            return stop.code

    return call


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gama=0.9", "Did you mean gamma?"),
        ("+gama=0.9", "Unknown key gama"),
        ("alpha=0.5", "Did you mean lr.alpha?"),
        ("gamma=nan", "gamma=nan is not valid"),
        ("gamma=1.5", "at most 1"),
        ("lr.alpha=[0.1,0]", "above 0"),
        ("lr.alpha=[]", "a list of different numbers"),
        ("lr.alpha=0.1,0.5", "Add -m"),
        ("seeds=2.5", "whole number"),
        ("steps=10 episodes=10", "one budget or the other"),
        ("steps=10 num_envs=20", "at least that"),
        ("algo=dqn", "Choose from custom, double_q"),
        ("env=Taxi-v4", "env=gym env.id="),
        ("env=gym", "env.id is missing"),
        ("env=file env.path=absent.csv", "cannot read absent.csv"),
        ("algo=custom algo.bootstrap=absent.rule", "no module absent"),
        ("explore.temperature=2", "no effect with explore=epsilon_greedy. It needs explore=boltzmann"),
        ("algo=mc_control lr.alpha=0.1", "It needs lr=constant"),
        ("algo=value_iteration steps=5", "steps has no effect"),
        ("algo=mc_gpi env=cartpole", "needs a model"),
        ("device=cuda:99", "not available"),
        ("device=meta", "not available"),
        ("seeds=1e9", "GB of memory"),
        ("env=frozen_lake +env.kwargs.desc=[SF] +env.kwargs.reward_schedule=[0,0,1] gamma=1", "gamma below 1"),
        ("env=frozen_lake +env.kwargs.reward_schedule=[0,0,9e37] steps=1e4", "stopped being finite"),
        ("resume=absent", "not a run folder"),
        ("sarsa", "Write key=value"),
        ("compare", "nothing to compare"),
        ("-m gamma=0.5,2", "gamma=2 is not valid"),
        ("-m algo=sarsa,double_q algo.visit=last", "algo.visit has no effect"),
        ("-m env=gym env.id=Taxi-v3,Taxi-v2", "Taxi-v4"),
        ("experiment=cliff gamma=7", "gamma=7 is not valid"),
    ],
)
def test_a_mistake_gets_a_short_error_and_no_folder(run, line, message):
    error = run(line)
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not list(Path().glob("*/*"))


def test_episodes_that_never_end_get_a_message(monkeypatch):
    with pytest.raises(rltorch.UserError, match="some never do"):
        rltorch.train(env=rltorch.MDP([0], [0], [0], [1], [1], [False]), episodes=5)
    monkeypatch.setattr(trainer, "ENDLESS_FUSED", 10_000)
    fountain = rltorch.MDP([0, 0], [0, 1], [0, 0], 1, [1, 0], [False, True])
    with pytest.raises(rltorch.UserError, match="has not ended in 10,000 steps"):
        rltorch.train(env=fountain, episodes=50, explore={"epsilon": 0})


def test_help_and_typos_do_not_load_torch():
    code = "import sys, rltorch.cli\ntry: rltorch.cli.main()\nfinally: print('torch' in sys.modules)"
    for argument in ("--help", "gama=1", "gamma=2"):
        done = subprocess.run(
            [sys.executable, "-c", code, argument],
            capture_output=True,
            text=True,
            check=False,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
        assert done.stdout.endswith("False\n")


def test_the_yaml_and_the_schema_have_the_same_keys():
    tree = yaml.safe_load(help_text().split("marked *.")[1])
    keys = {schema.schema_key(key) for key in compose.flatten(tree)} | {"env.kwargs", "env.options"}
    unlisted = {f"{s}.name" for s in ("algo", "env", "explore")} | {"env.mdp", "algo.checksum", "experiment"}
    assert keys == {*schema.SCHEMA, *schema.LAUNCH} - unlisted


@pytest.mark.parametrize("env", sorted({*compose.options("env")} - {"gym", "file", "cartpole"}))
def test_every_algorithm_runs_on_every_environment(env):
    for algo in sorted({*compose.options("algo")} - {"custom"}):
        result = rltorch.train(
            algo=algo, env=env, **{} if algo in schema.SOLVERS else {"steps": 400, "seeds": 1, "log_points": 1}
        )
        assert result.q.isfinite().all()
        assert result.metrics.get("greedy_value", torch.tensor(-torch.inf)) <= result.optimal[0]["value"] + 1e-6


def test_two_launches_at_once_give_two_results():
    launches = [subprocess.Popen(command("steps=1e3", "+seeds=2"), stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert all("greedy_return" in launch.communicate()[0] for launch in launches)
    assert [json.loads(path.read_text())["steps"] for path in Path("runs").glob("*/summary.json")] == [2000, 2000]
    assert os.listdir() == ["runs"]


def test_a_sweep_compares_its_jobs_and_each_equals_the_job_alone(run, capsys):
    assert (
        run("-m algo=q_learning,mc_control algo.visit=every env=gridworld gamma=[0.9,1] seeds=5 episodes=20 out=sweep")
        is None
    )
    assert "paired" in capsys.readouterr().out
    assert Path("sweep/sensitivity.pdf").exists()
    alone = rltorch.train(algo={"name": "mc_control", "visit": "every"}, env="gridworld", seeds=5, episodes=20)
    assert torch.equal(rltorch.load("sweep/1_algo=mc_control").q[1], alone.q[0])
    assert run("compare sweep --metric q_error out=again") is None
    assert Path("again/comparison.md").read_text().startswith("## q_error")


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_split_an_experiment(launcher):
    done = cli("-m", f"hydra/launcher={launcher}", "seed=0,1", "seeds=3", "steps=1000", "out=sweep")
    assert done.returncode == 0, done.stderr
    assert len(rltorch.compare("sweep").entries[0].runs) == 6
    assert 2 * rltorch.load("sweep/0_seed=0").config["threads"] <= max(os.cpu_count(), 2)


def test_a_crash_in_the_users_environment_shows_their_traceback():
    Path("shop.py").write_text(
        "import gymnasium\n"
        "class Shop(gymnasium.Env):\n"
        "    observation_space = action_space = gymnasium.spaces.Discrete(2)\n"
        "    days = 0\n"
        "    def reset(self, seed=None, options=None): return 0, {}\n"
        "    def step(self, order):\n"
        "        self.days += 1\n"
        "        return 0, 1 / (300 - self.days), False, False, {}\n"
    )
    done = cli("env=gym", "env.id=shop:Shop", "seeds=2", "out=run")
    assert done.returncode == 1
    assert 'shop.py", line 8' in done.stderr
    assert rltorch.load("run").steps == 2 * 299
