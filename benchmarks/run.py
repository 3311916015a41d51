"""Time rltorch, and its peers on the same work. Prints the tables of docs/performance.md.

    python benchmarks/run.py                 all but `release` and `gpu`, in about half an hour
    python benchmarks/run.py jax c           some of: jax, one_seed, c, live, agents, breadth, commands, release, gpu

rltorch's figure is the command line's own: `steps / train_seconds` of the run folder, with default
logging and with compilation. The peers' leave out their compilation.
"""

import argparse
import platform
import time

import llvmlite.binding as llvm
import psutil
import rivals
import workloads
from timing import ours, row, speed_of, table, timed

import rltorch
from rltorch.config import plugins


def agents():
    """Each agent's defaults: the whole command on Taxi, and a job on a table 33 times as large."""
    table("Algorithm", "Taxi", "Default run (s)", "25,000 states")
    for name in plugins.built_in("algo"):
        line = f"algo={name}" + (f" {workloads.RULE}" if name == "custom" else "")
        small, large = ours(line), ours(f"{line} env=file env.path=large.csv seeds=32 steps=2e6")
        row(f"`{name}`", small.speed, small.seconds, large.speed)


def breadth():
    table("Job", "Command line", "Python", "Process (s)", "GB")
    for line in workloads.BREADTH:
        command, result = ours(line), rltorch.train(*line.split())
        row(f"`{line}`", command.speed, speed_of(result), command.seconds, command.gigabytes)


def commands():
    table("Command", "Seconds", "GB")
    for line in workloads.COMMANDS:
        row(f"`{line}`" if line else "no arguments", *timed(line))
    began = time.perf_counter()
    rltorch.make_mdp({"name": "file", "path": "million.csv"})
    row("reading `million.csv` alone", time.perf_counter() - began, "")


def gpu():
    table("Job", "Million steps a second")
    for line in [f"algo={algo} seeds=262144 steps=400000" for algo in rivals.ALGOS] + [
        "seeds=256 num_envs=1024 steps=5e7"
    ]:
        row(f"`{line}`", ours(f"{line} device=cuda backend=fused checkpoint_every=null").speed)


if __name__ == "__main__":
    usual = (rivals.jax, rivals.one_seed, rivals.c, rivals.live, agents, breadth, commands)
    parts = {part.__name__: part for part in (*usual, rivals.release, gpu)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[part.__name__ for part in usual])
    names = parser.parse_args().parts
    print(f"{llvm.get_host_cpu_name()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    with workloads.scratch_folder(inputs=bool({"agents", "breadth", "commands"} & set(names))):
        for name in names:
            parts[name]()
