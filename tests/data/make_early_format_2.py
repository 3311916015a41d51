"""Writes early_format_2.tar.xz into the present folder. Run it with commit 8ef836b on the path."""

import shutil
import tarfile

import torch

import rltorch

JOBS = {
    "dyna_q": "algo=dyna_q algo.planning_steps=3",
    "dyna_q_plus": "algo=dyna_q algo.planning_steps=3 algo.kappa=0.1",
    "prioritized_sweeping": "algo=prioritized_sweeping",
    "n_step_sarsa": "algo=n_step_sarsa algo.n=4",
    "long_n_step_sarsa": "algo=n_step_sarsa algo.n=17",
    "tree_backup": "algo=tree_backup algo.n=3",
    "td_eval": "algo=td_eval algo.n=5",
}

with tarfile.open("early_format_2.tar.xz", "w:xz") as tar:
    for name, keys in JOBS.items():
        rltorch.train(*keys.split(), env="gridworld", seeds=3, steps=23, log_points=1, out=name)
        shutil.copytree(name, f"{name}_resumed")
        torch.save(rltorch.train(resume=f"{name}_resumed", steps=200).q, f"{name}/expected.pt")
        for file in ("config.yaml", "checkpoint.pt", "expected.pt"):
            tar.add(f"{name}/{file}")
