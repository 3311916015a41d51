"""The jobs that the benchmark times, and the input files that some of them need."""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from rltorch.config import groups

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from helpers import maze

RULE = "algo.bootstrap=rules.soft +algo.params.beta=5"
PLAIN = "seeds=1024 steps=1e6"
BREADTH = [
    PLAIN,
    "seeds=1024 steps=4e6",
    "seeds=1024 steps=4e6 log_points=1",
    *(f"{PLAIN} {keys}" for keys in ("explore=boltzmann", "lr=harmonic", "lr=polynomial", "env.action_mask=true")),
    *(f"{PLAIN} explore.decay={decay}" for decay in ("linear", "inverse_time", "visits")),
    "seeds=1024 episodes=30000",
    "seeds=64 steps=1e6 lr.alpha=[0.1,0.2,0.4,0.8] gamma=[0.8,0.9,0.95,0.99]",
    f"{PLAIN} algo=custom {RULE}",
    *(f"{PLAIN} algo={algo}" for algo in ("mc_eval", "mc_control", "mc_gpi")),
    *(f"{PLAIN} env=gridworld algo={algo}" for algo in ("q_learning", "mc_eval", "mc_control")),
    "seeds=8 steps=5e7",
    "seeds=100000 steps=2e4 env=frozen_lake",
    "seeds=64 steps=1e7 num_envs=16",
    "seeds=2 steps=2e8 num_envs=4096",
    "seeds=2 steps=2e8 num_envs=65536",
    "seeds=1 steps=2e8 num_envs=4096",
    f"{PLAIN} env=blackjack",
    "seeds=256 steps=1e6 env=file env.path=wide.csv",
    "seeds=64 steps=1e7 env=file env.path=million.csv",
    "seeds=16 steps=2e7 env=gridworld env.map=open1000.txt",
    "seeds=1024 steps=3000 backend=eager",
]
COMMANDS = [
    "--help",
    "gama=0.9",
    "",
    "algo=double_q",
    "-m algo=q_learning,sarsa,expected_sarsa,double_q env=cliff_walking "
    "lr.alpha=[0.1,0.3,0.5] seeds=1000 episodes=500 out=sweep",
    "compare sweep",
    "algo=value_iteration env=gridworld env.map=maze300.txt",
    "algo=policy_iteration env=file env.path=million.csv",
    "algo=value_iteration env=gridworld env.map=open1000.txt",
    "env=cartpole",
    *(f"experiment={name}" for name in groups.options("experiment")),
]


def random_csv(path, states, actions, outcomes):
    rng, rows = np.random.default_rng(0), states * actions * outcomes
    pair, reward = np.arange(rows) // outcomes, rng.normal(size=rows)
    probability = rng.dirichlet(np.ones(outcomes), states * actions).ravel()
    columns = (pair // actions, pair % actions, rng.integers(states, size=rows), probability, reward, reward > 2.3)
    header = "state,action,next_state,probability,reward,terminal"
    np.savetxt(path, np.stack(columns, 1), "s%d,a%d,s%d,%.9f,%.4f,%d", header=header, comments="")


@contextlib.contextmanager
def scratch_folder(inputs):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if inputs:
            random_csv("million.csv", 50_000, 4, 5)
            random_csv("large.csv", 25_000, 4, 2)
            random_csv("wide.csv", 50, 200, 2)
            Path("maze300.txt").write_text("\n".join(maze(300, 0)))
            Path("open1000.txt").write_text("\n".join(["S" + "." * 999, *["." * 1000] * 998, "." * 999 + "G"]))
            Path("rules.py").write_text(
                "def soft(nxt):\n    return (nxt.params.beta * nxt.q).logsumexp(-1) / nxt.params.beta\n"
            )
        yield
