import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from helpers import ROOT, cli, command

import rltorch
from rltorch.cli import help_text, main
from rltorch.config import compose, groups, hydra_internals, overrides, paths, plugins, schema
from rltorch.training import job, trainer


@pytest.fixture
def run(monkeypatch):
    """Run the command in this process, and return its exit status or error message."""

    def call(line):
        monkeypatch.setattr(sys, "argv", ["rltorch", *shlex.split(line)])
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
        ("algo=dqn", "algo=dqn is not an option. Choose from"),
        ("env=Taxi-v4", "env=gym env.id="),
        ("env=gym", "env.id is missing"),
        ("env=file env.path=absent.csv", "absent.csv: No such file"),
        ("algo=custom algo.bootstrap=absent.rule", "no module absent"),
        ("explore.temperature=2", "no effect with explore=epsilon_greedy. It needs explore=boltzmann"),
        ("algo=mc_control lr.alpha=0.1", "It needs lr=constant"),
        ("algo=value_iteration steps=5", "steps has no effect"),
        ("algo=mc_gpi env=cartpole", "needs a model"),
        ("device=cuda:99", "not available"),
        ("device=meta", "not available"),
        ("seeds=1e9", "GB of memory"),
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
    keys = {schema.schema_key(key) for key in overrides.flatten(tree)} | {"env.kwargs", "env.options"}
    unlisted = {f"{s}.name" for s in ("algo", "env", "explore")} | {"env.mdp", "algo.checksum", "experiment"}
    assert keys == {*schema.SCHEMA, *schema.LAUNCH} - unlisted


def test_help_lists_every_agent_and_task_with_its_keys():
    text = help_text()
    for group in plugins.HOMES:
        for name, _, keys in plugins.described(group):
            assert all(part in text for part in (f"{group}={name}", *keys))


def pairs_of_groups():
    """A few jobs in which each choice meets each choice of every other group."""
    needs_keys = {"custom", "gym", "file"}
    choices = {group: sorted({*groups.options(group)} - needs_keys - {*schema.SOLVERS}) for group in schema.SECTIONS}
    for (i, algo), (j, env) in itertools.product(enumerate(choices["algo"]), enumerate(choices["env"])):
        explore = choices["explore"][(i + j) % len(choices["explore"])]
        yield {"algo": algo, "env": env, "explore": explore, "lr": choices["lr"][(i + j) // 3 % len(choices["lr"])]}


def test_every_pair_of_groups_composes():
    for keys in pairs_of_groups():
        assert compose.build(keys, strict=False).config.lr.name == keys["lr"]


def test_every_choice_runs_beside_others():
    """Each task, and each agent with each `explore` and `lr`. RLTORCH_ALL_PAIRS=1 runs every agent on every task."""
    jobs = list(pairs_of_groups())
    if not os.environ.get("RLTORCH_ALL_PAIRS"):
        tasks = {keys["env"]: {"env": keys["env"]} for keys in jobs}
        agents = [
            {"algo": algo, "env": "gridworld", "lr": lr, "explore": explore}
            for algo in sorted({keys["algo"] for keys in jobs})
            for lr, explore in zip(groups.options("lr"), itertools.cycle(groups.options("explore")))
        ]
        jobs = [*tasks.values(), *agents]
    small = {"steps": 3, "seeds": 1, "log_points": 1, "backend": "eager", "horizon": 3, "device": "cpu"}
    for keys in jobs:
        try:
            assert job.run(compose.build(keys | small, strict=False), print, print).finished
        except rltorch.UserError as error:
            assert "needs" in str(error), keys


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
    done = cli("env=gym", "env.id=shop:Shop", "seeds=2", "log_points=1", "out=run")
    assert done.returncode == 1
    assert 'shop.py", line 8' in done.stderr
    assert rltorch.load("run").steps == 2 * 299


SMALL = "env=gridworld steps=200 seeds=2 log_points=2"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("name", ["José/x", "a(1)", "0_algo=sarsa,seed=1", "007", "it's $5"])
def test_a_path_needs_no_quotes_and_is_printed_with_them(name):
    printed = shlex.split(overrides.printable("out", Path(name)))
    assert overrides.as_values(overrides.parse([f"out={name}"])) == {"out": name}
    assert overrides.as_values(overrides.parse(printed)) == {"out": name}
    assert str(hydra_internals.parse(*printed).value()) == name


def test_a_refusal_inside_a_job_is_all_that_is_printed(run, capsys):
    assert "at most 1" in run("gamma=2")
    assert "In job 0" in run("-m env=file env.path=absent.csv seed=0,1")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "line",
    [
        "-cd mine -cn full",
        "-cp mine -cn bare env.time_limit=50",
        "-cp mine -cn grouped",
        "-cd mine +experiment=plain",
        "-cd mine -cn full algo=sarsa",
    ],
)
def test_the_users_own_config_files(run, line):
    keys = "steps: 200\nseeds: 2\nlr: {alpha: 0.3}\nhydra: {run: {dir: 'at_${seeds}'}}\n"
    write("mine/full.yaml", "defaults: [config, _self_]\nalgo: {name: sarsa}\nenv: {name: gridworld}\n" + keys)
    write("mine/bare.yaml", "algo: sarsa\nenv: gridworld\n" + keys)
    write("mine/grouped.yaml", "defaults: [{algo: sarsa}, {env: gridworld}, _self_]\n" + keys)
    overriding = "# @package _global_\ndefaults: [{override /algo: sarsa}, {override /env: gridworld}]\n"
    write("mine/experiment/plain.yaml", overriding + keys.replace("hydra", "#") + "out: at_2")
    assert run(line) is None
    config = rltorch.load("at_2").config
    assert [config[key] for key in ("algo.name", "env.name", "lr.alpha")] == ["sarsa", "gridworld", 0.3]
    assert sorted(os.listdir()) == ["at_2", "mine"]
    assert compose.build({"repeat": "at_2"}).config.lr.alpha == (0.3,)


def test_the_users_own_preset_and_sweep(run):
    write("mine/experiment/two.yaml", f"common: {SMALL}\njobs: {{A: algo=sarsa, B: algo=q_learning}}")
    write("mine/experiment/many.yaml", "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '0,1'}}}")
    assert run("-cd mine experiment=two out=a") is None
    assert [entry.label for entry in rltorch.compare("a").entries] == ["A", "B"]
    assert run(f"--config-dir mine experiment=many {SMALL} out=b") is None
    assert [path.name for path in paths.runs_in(Path("b"))] == ["0_seed=0", "1_seed=1"]
    assert "gamma=2 is not valid" in run("-cd mine -m gamma=0.5,2")


def test_shell_completion(run, monkeypatch, capsys):
    monkeypatch.setenv("COMP_LINE", "rltorch algo=sar")
    assert run("-sc query=bash") is None
    assert "algo=sarsa" in capsys.readouterr().out.split()


@pytest.mark.parametrize(("keys", "best"), [("", 0.9), ("metric=-greedy_return", 0.001)])
def test_optuna_finds_the_best_setting(run, keys, best):
    pytest.importorskip("optuna")
    sweeper = "-m hydra/sweeper=optuna hydra/sweeper/sampler=grid 'lr.alpha=choice(0.001,0.9)'"
    task = "env=frozen_lake +env.kwargs.is_slippery=false q_init=1 steps=3000 seeds=2 log_points=1"
    assert run(f"{sweeper} {task} {keys} out=sweep") is None
    found = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())
    assert list(found["best_params"].values()) == [best]
    winner = next(rltorch.load(job) for job in paths.runs_in(Path("sweep")) if job.name.endswith(str(best)))
    assert found["best_value"] == pytest.approx(winner.score())


@pytest.mark.parametrize("line", [f"-m algo=sarsa,q_learning,double_q {SMALL}", "-cd mine experiment=three"])
def test_a_stopped_sweep_or_experiment_resumes_as_a_whole(run, monkeypatch, capsys, line):
    jobs = "{A: algo=sarsa, B: algo=q_learning, C: algo=double_q}"
    write("mine/experiment/three.yaml", f"common: {SMALL}\njobs: {jobs}")
    steps, begun = trainer.Trainer.run, []

    def stopping_the_second(self):
        begun.append(self.config.algo.name)
        for _ in steps(self):
            if len(begun) == 2:
                signal.raise_signal(signal.SIGINT)
            yield

    monkeypatch.setattr(trainer.Trainer, "run", stopping_the_second)
    assert run(f"{line} 'out=a (1)'") == 130
    assert "did not finish: 1_" in str(rltorch.compare("a (1)"))
    assert run(capsys.readouterr().err.split("Finish all the jobs with ")[1]) is None
    assert begun == ["sarsa", "q_learning", "q_learning", "double_q"]
    alone = rltorch.train(*SMALL.split())
    assert torch.equal(rltorch.compare("a (1)").entries[1].result.q, alone.q)


def test_the_users_own_agent_and_task_pass_through_sweeps_resumes_and_repeats(run):
    write(
        "own.py",
        "import rltorch\n"
        "class Lazy(rltorch.Agent):\n"
        "    tables: int = 2\n"
        "    def setup(self, states, actions): self.Q = rltorch.Values(states, actions)\n"
        "    def learn(self, t, random): self.Q.update((t.state, t.action), t.reward * self.tables)\n"
        "def coin(pay: float = 1.0): return rltorch.MDP([0], [0], [0], [1], [pay], [True])\n"
        "def first(run): return run.v[:, 0]\n",
    )
    keys = "algo.tables=4 env=own:coin env.pay=2 lr.alpha=1 metrics=[own.first] steps=10 seeds=2"
    assert run(f"-m algo=sarsa,own:Lazy {keys} out=sweep") is None
    folder = paths.runs_in(Path("sweep"))[1]
    own = sys.modules["own"]
    direct = {"algo.tables": 4, "env.pay": 2, "lr.alpha": 1, "steps": 10, "seeds": 2}
    rltorch.train(algo=own.Lazy, env=own.coin, metrics=[own.first], out="direct", **direct)
    for keys in ({"resume": folder, "steps": 20}, {"repeat": folder}, {"repeat": "direct"}):
        assert rltorch.train(**keys).metrics["first"].tolist() == [[8, 8]]


def test_a_closed_pipe_or_a_narrow_encoding_ends_no_job(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w", encoding="cp1252") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert run(f"{SMALL} label=\u03b1 out=run") is None
    assert rltorch.load("run").label == "\u03b1"
