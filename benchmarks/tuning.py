"""How near `rltorch tune` comes to the optimum with no keys but the environment, and how long the command takes.

python benchmarks/tuning.py [WORD...]    only the cases whose names hold one of these words
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

LAKES = [(8, 0.8, 0), (12, 0.7, 1), (16, 0.8, 2), (20, 0.9, 3), (24, 0.8, 4), (24, 0.7, 5), (24, 0.95, 6)]


class Case(NamedTuple):
    name: str
    keys: list[str]
    share: float = 0.01  # of the optimal value, by which the mean may fall short of it
    margin: float = 0.0  # the same, as an amount
    least_return: float | None = None  # the target where there is no optimum


def cases() -> Iterator[Case]:
    for name in ("taxi", "frozen_lake", "frozen_lake_8x8", "cliff_walking", "noisy_grid"):
        yield Case(name, [f"env={name}"])
    yield Case("blackjack", ["env=blackjack"], share=0, margin=0.002)
    for size, frozen, seed in LAKES:
        rows = ",".join(generate_random_map(size, frozen, seed))
        keys = ["env=frozen_lake", f"+env.kwargs.desc=[{rows}]", "+env.kwargs.is_slippery=false"]
        yield Case(f"firm lake {size}x{size}, {1 - frozen:.0%} holes", keys)
    yield Case("cartpole", ["env=cartpole"], least_return=475)
    yield Case("mountain_car", ["env=mountain_car"], least_return=-140)


def row(case: Case, folder: Path) -> str:
    began, cpu = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    command = [sys.executable, "-c", "from rltorch.cli import main; main()", "tune", *case.keys, f"out={folder}"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds, cpu = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - cpu

    (setting,) = json.loads((folder / "summary.json").read_text())["settings"]
    if case.least_return is None:
        mean, best = setting["metrics"]["greedy_value"]["mean"], setting["optimal"]["value"]
        target, optimum = best - case.share * abs(best) - case.margin, f"{best:.4g}"
    else:
        mean, target, optimum = setting["metrics"]["greedy_return"]["mean"], case.least_return, ""
    winner = printed.splitlines()[-1].partition(" steps=")[2].replace("'", "")
    cells = [case.name, f"{mean:.4g}", optimum, f"{target:.4g}", "yes" if mean >= target else "NO"]
    return "| " + " | ".join([*cells, f"{seconds:.1f}", f"{cpu:.1f}", f"`steps={winner}`"]) + " |"


def main() -> None:
    print("| Environment | Mean on fresh seeds | Optimum | Target | Met | Seconds | CPU seconds | Winner |")
    print("|---" * 8 + "|")
    for case in cases():
        if any(word in case.name for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                print(row(case, Path(folder) / "run"), flush=True)


if __name__ == "__main__":
    main()
