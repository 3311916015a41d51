"""What several test files share."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import rltorch
from rltorch import api, envs
from rltorch.config import compose
from rltorch.training import setup

ROOT = Path(__file__).parent.parent
TD = ["q_learning", "sarsa", "expected_sarsa", "double_q"]


def command(*arguments):
    return [sys.executable, str(ROOT / "train.py"), *map(str, arguments)]


def cli(*arguments):
    """Run the command in the working directory, which is a fresh one in every test."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=200, check=False)


def assert_mean(samples, expected, error=0.0):
    """The mean is within four standard errors, counting those of the reference too."""
    samples = torch.as_tensor(samples).double().flatten()
    tolerance = 4 * (samples.var() / len(samples) + error**2).sqrt()
    assert abs(samples.mean() - expected) <= tolerance, f"{samples.mean():.5g} is not {expected} +- {tolerance:.2g}"


def assert_same_mean(a, b):
    assert_mean(a, b.double().mean(), (b.double().var() / b.numel()).sqrt())


def maze(size, seed, spacing=2):
    """A depth-first maze of size x size characters. With spacing 1 its passages wind through every free cell."""
    rng, cells, stack = random.Random(seed), [["X"] * size for _ in range(size)], [(0, 0)]
    cells[0][0], far = "S", (0, 0, 0)

    def inside(r, c):
        return 0 <= r < size and 0 <= c < size

    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    while stack:
        r, c = stack[-1]
        ahead = [(r + spacing * dr, c + spacing * dc, r + dr, c + dc) for dr, dc in moves]
        ahead = [(y, x, *between) for y, x, *between in ahead if inside(y, x) and cells[y][x] == "X"]
        if spacing == 1:
            ahead = [
                a
                for a in ahead
                if sum(inside(a[0] + dr, a[1] + dc) and cells[a[0] + dr][a[1] + dc] != "X" for dr, dc in moves) == 1
            ]
        if not ahead:
            stack.pop()
            continue
        y, x, between_y, between_x = rng.choice(ahead)
        cells[y][x] = cells[between_y][between_x] = "."
        stack.append((y, x))
        far = max(far, (len(stack), y, x))
    cells[far[1]][far[2]] = "G"
    return ["".join(row) for row in cells]


def random_mdp(seed, states=6, actions=3, outcomes=3, ends=0.15, **options):
    """Ragged outcomes, some illegal actions, and rewards of both signs."""
    rng, rows = np.random.default_rng(seed), []
    for s in range(states):
        for a in range(actions):
            if a == s % actions or rng.random() < 0.8:
                for p in rng.dirichlet(np.ones(rng.integers(1, outcomes + 1))):
                    rows.append((s, a, rng.integers(states), p, rng.normal(), rng.random() < ends))
    return rltorch.MDP(
        *np.array(rows).T, start=rng.dirichlet(np.ones(states)), states=states, actions=actions, **options
    )


def trainer(**keys):
    """One that is ready to be compiled."""
    config = compose.build(api.as_values((), {"device": "cpu"} | keys)).config
    built = setup.trainer(config, envs.load(config.env), threads=1)
    built.set_quotas()
    return built


def assert_same_runs(a, b):
    torch.testing.assert_close(
        (a.q, a.actions, a.visited, a.metrics), (b.q, b.actions, b.visited, b.metrics), rtol=0, atol=0, equal_nan=True
    )
    assert a.curves.keys() == b.curves.keys()
    for name, curve in a.curves.items():
        torch.testing.assert_close(curve[1:], b.curves[name][1:], rtol=0, atol=0, equal_nan=True)
