"""Time the exact solvers on large and awkward problems. Prints a Markdown table.

python benchmarks/solvers.py
"""

import signal
import subprocess
import sys
import time

import numpy as np

from rltorch import MDP, exact

METHODS = (exact.policy_iteration, exact.value_iteration)


def random_mdp(states: int = 100_000, actions: int = 4, outcomes: int = 3) -> MDP:
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(states * actions), outcomes)
    to, p = rng.integers(states, size=len(pair)), rng.dirichlet(np.ones(outcomes), states * actions).ravel()
    return MDP(pair // actions, pair % actions, to, p, rng.normal(size=len(pair)), False)


def lock(states: int = 2000) -> MDP:
    """One action leads on, and in the last state pays 1. The other ends the episode."""
    state = np.arange(states)
    key, last = np.random.default_rng(0).integers(2, size=states), state == states - 1
    right = np.broadcast_arrays(state, key, np.minimum(state + 1, states - 1), 1, last, last)
    wrong = np.broadcast_arrays(state, 1 - key, 0, 1, 0, True)
    return MDP(*np.concatenate([right, wrong], 1))


def slippery_grid(side: int = 700) -> MDP:
    """A chain on it mixes slowly, so each round of the solver is one long factorisation."""
    state = np.arange(side * side)
    y, x = divmod(state, side)
    moves = ((0, 1), (1, 0), (0, -1), (-1, 0))
    to = [np.clip(y + dy, 0, side - 1) * side + np.clip(x + dx, 0, side - 1) for dy, dx in moves]
    outcomes = [
        np.broadcast_arrays(state, action, to[(action + turn) % 4], p, -1, to[(action + turn) % 4] == state[-1])
        for action in range(4)
        for turn, p in ((0, 0.8), (1, 0.1), (3, 0.1))
    ]
    return MDP(*np.concatenate(outcomes, 1))


def solve_until_stopped() -> None:
    mdp = slippery_grid()
    print("solving", flush=True)
    exact.policy_iteration(mdp, 1)


def seconds_to_stop(after: float) -> float:
    """From Ctrl-C until the process has gone."""
    command = [sys.executable, __file__, "--until-stopped"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(after)
        child.send_signal(signal.SIGINT)
        began = time.perf_counter()
        _, errors = child.communicate()
    assert errors.rstrip().endswith("KeyboardInterrupt"), errors
    return time.perf_counter() - began


def main() -> None:
    print("| Problem | Method | Seconds | Largest error bound |\n|---|---|---|---|")
    problems = (("Random, 100,000 states, γ=0.9999", random_mdp, 0.9999), ("Lock, 2,000 states, γ=1", lock, 1))  # noqa: RUF001
    for name, make, gamma in problems:
        for method in METHODS:
            mdp = make()
            began = time.perf_counter()
            best = method(mdp, gamma)
            print(f"| {name} | `{method.__name__}` | {time.perf_counter() - began:.2f} | {best.error.max():.0e} |")
    slowest = max(seconds_to_stop(after) for after in (1, 3, 5))
    print(f"| Slippery grid, 490,000 states | Ctrl-C, the slowest of three | {slowest:.2f} | |")


if __name__ == "__main__":
    solve_until_stopped() if "--until-stopped" in sys.argv else main()
