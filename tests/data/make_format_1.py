"""Writes format_1.tar.xz. Run it with commit 652e97c of rltorch first on PYTHONPATH.

Each folder is a run as the release stored it, with `expected.pt` beside it: what the release read from the result,
and what it learned when the run was resumed. Folders named `stopped_*` were interrupted half-way.
"""

import contextlib
import shutil
import signal
import tarfile
import tempfile
from pathlib import Path

import torch
from rltorch.trainer import Trainer

import rltorch

MODULES = {
    "stored_rule.py": "def soft(nxt):\n    return 0.5 * nxt.q.amax(-1) + nxt.params.w * (nxt.probs * nxt.q).sum(-1)\n",
    "stored_shop.py": """import gymnasium
import numpy as np


class Shop(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(6), gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return self.stock, self.info()

    def info(self):
        return {"action_mask": np.arange(4) + self.stock <= 5}

    def step(self, order):
        shelf = min(self.stock + order, 5)
        sold = min(shelf, self.np_random.integers(4))
        self.stock = shelf - sold
        return self.stock, 4 * sold - order - 0.2 * self.stock, False, False, self.info()
""",
}
LAKE, SHOP = "env=frozen_lake env.time_limit=12", "env=gym env.id=stored_shop:Shop env.time_limit=9 eval_episodes=2"
FINISHED = {
    "q_learning": f"{LAKE} q_init=[0,0.5] steps=2000",
    "sarsa": "algo=sarsa env=cliff_walking env.time_limit=30 explore.decay=linear explore.final=0.02 steps=2000",
    "expected_sarsa": "algo=expected_sarsa env=noisy_grid explore=boltzmann lr=harmonic steps=2000",
    "expected_sarsa_masked": "algo=expected_sarsa env=gridworld env.time_limit=6 explore.decay=visits steps=900",
    "double_q": "algo=double_q env=airline lr=polynomial lr.power=[0.6,0.8] episodes=200",
    "double_q_noise": "algo=double_q env=maximization_bias explore.decay=inverse_time episodes=100",
    "small_steps": "env=noisy_grid lr.alpha=0.0005 steps=2000",
    "blackjack": "algo=sarsa env=blackjack episodes=300",
    "custom": f"algo=custom algo.bootstrap=stored_rule.soft +algo.params.w=[0.25,0.5] {LAKE} q_init=1 steps=1000",
    "shared_q_learning": f"{LAKE} num_envs=5 q_init=1 lr=harmonic steps=2003",
    "shared_sarsa": "algo=sarsa env=gridworld num_envs=4 explore.decay=visits episodes=90",
    "shared_double_q": "algo=double_q env=noisy_grid num_envs=8 steps=2000",
    "mc_control": "algo=mc_control env=gridworld algo.max_length=7 steps=1001",
    "mc_control_last": "algo=mc_control env=airline algo.visit=last algo.starts=env lr=constant episodes=80",
    "shared_mc_control": "algo=mc_control env=gridworld algo.visit=every num_envs=3 explore.decay=linear steps=1000",
    "mc_eval": "algo=mc_eval env=gridworld steps=1500",
    "mc_eval_optimal": "algo=mc_eval env=airline algo.policy=optimal lr=polynomial episodes=70",
    "shared_mc_eval": "algo=mc_eval env=frozen_lake num_envs=4 episodes=90",
    "mc_gpi": "algo=mc_gpi env=frozen_lake algo.round_steps=150 steps=1000",
    "shared_mc_gpi": "algo=mc_gpi env=airline algo.round_steps=40 num_envs=2 steps=130",
    "live": f"{SHOP} steps=400",
    "live_masked": f"algo=sarsa {SHOP} env.action_mask=true episodes=30",
    "live_mc": f"algo=mc_control {SHOP} steps=400",
    "live_cartpole": "env=cartpole eval_episodes=1 steps=300",
    "policy_iteration": "algo=policy_iteration env=airline gamma=[0.5,1]",
    "value_iteration": "algo=value_iteration env=gridworld",
}
STOPPED = ["q_learning", "double_q", "shared_sarsa", "mc_control", "mc_control_last", "mc_eval", "mc_gpi"]
STOPPED += ["shared_mc_control"]
FIELDS = ("q", "v", "actions", "visited", "metrics", "episode_return", "episode_length", "legal", "settings")


def contents(result):
    curves = {name: tuple(curve) for name, curve in result.curves.items()}
    return {name: getattr(result, name) for name in FIELDS} | {"curves": curves}


@contextlib.contextmanager
def stopping_at_the_second_point():
    run = Trainer.run

    def interrupted(trainer, loop):
        for _ in run(trainer, loop):
            if len(trainer.monitor.points["steps_per_second"]) == 2:
                signal.raise_signal(signal.SIGINT)
            yield

    Trainer.run = interrupted
    with contextlib.suppress(KeyboardInterrupt):
        yield
    Trainer.run = run


def store(name, line, stopped=False):
    solver = "iteration" in line
    words = line.split() + ([] if solver else ["seeds=3", "log_points=7"])
    expected = {"keys": words, "resume_keys": {}}
    if stopped:
        with stopping_at_the_second_point():
            rltorch.train(*words, out=name)
        assert not Path(name, "result.pt").exists()
    else:
        result = rltorch.train(*words, out=name)
        expected["stored"] = contents(result)
        expected["resume_keys"] = {key: 2 * result.config[key] for key in ("steps", "episodes") if key in result.config}
    if not solver:
        resumed = rltorch.train(resume=name, out=f"resumed/{name}", **expected["resume_keys"])
        expected["resumed"] = contents(resumed)
    torch.save(expected, Path(name, "expected.pt"))


def main():
    assert rltorch.__version__ == "0.1.0"
    archive = Path(__file__).resolve().with_name("format_1.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, code in MODULES.items():
            Path(name).write_text(code)
        for name, line in FINISHED.items():
            store(name, line)
        for name in STOPPED:
            store(f"stopped_{name}", FINISHED[name], stopped=True)
        shutil.rmtree("resumed")
        with tarfile.open(archive, "w:xz") as tar:
            for pattern in ("*.py", "*/*.pt", "*/config.yaml"):
                for path in sorted(Path().glob(pattern)):
                    tar.add(path)


if __name__ == "__main__":
    main()
