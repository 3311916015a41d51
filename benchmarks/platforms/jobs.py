"""Train a few small jobs, and write a digest of each one's tables to the JSON file that is named."""

import hashlib
import json
import platform
import sys
from pathlib import Path

import llvmlite
import torch

import rltorch

JOBS = [
    "algo=q_learning env=taxi steps=20000",
    "algo=sarsa env=frozen_lake explore=boltzmann lr=polynomial steps=20000",
    "algo=double_q env=maximization_bias episodes=300",
    "algo=expected_sarsa env=cliff_walking num_envs=8 steps=20000",
    "algo=mc_control env=blackjack episodes=5000",
    "algo=q_learning env=cartpole steps=20000 eval_episodes=2",
    "algo=sarsa_lambda env=mountain_car steps=20000 eval_episodes=2",
    "algo=dyna_q env=dyna_maze steps=5000",
]


def digest(job: str) -> str:
    result = rltorch.train(*job.split(), seeds=19, log_points=2, threads=2, device="cpu", backend="fused")
    return hashlib.sha256(result.q.numpy().tobytes()).hexdigest()[:12]


if __name__ == "__main__":
    versions = f"Python {platform.python_version()}, torch {torch.__version__}, llvmlite {llvmlite.__version__}"
    report = {"about": f"{platform.system()} {platform.machine()}, {versions}", "digests": {j: digest(j) for j in JOBS}}
    Path(sys.argv[1]).write_text(json.dumps(report))
