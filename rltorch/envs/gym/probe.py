"""What a little random play shows of a real environment."""

import hashlib
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

import numpy as np

from rltorch.envs.gym.instance import Instance, seeded_globals
from rltorch.envs.problem import Problem

STEPS = 100


def _play(problem: Problem) -> Iterator[tuple[float, str]]:
    """Each step's seconds, and its outcome as text."""
    assert problem.make is not None
    real, rng = Instance(problem.make(), problem), np.random.default_rng(0)
    with closing(real.env):
        _, mask = real.reset(0)
        while True:
            action = int(rng.integers(problem.actions.size) if mask is None else rng.choice(np.flatnonzero(mask)))
            began = time.perf_counter()
            state, mask, reward, terminated, truncated = real.step(action)
            yield time.perf_counter() - began, f"{state} {reward:.4g} {terminated} {truncated}"
            if terminated or truncated:
                _, mask = real.reset()


def seconds_per_step(problem: Problem) -> float:
    times: list[float] = []
    for seconds, _ in islice(_play(problem), STEPS):
        times.append(seconds)
        if sum(times) > 0.5:
            break
    return statistics.median(times)


def checksum(problem: Problem) -> str:
    """Tells apart environments of one name, as a class is before and after an edit. Empty if play does not repeat."""

    def once() -> str:
        digest = hashlib.sha256()
        with seeded_globals(0), suppress(Exception):  # training will meet the same fault, and keep what it learned
            for _, outcome in islice(_play(problem), STEPS):
                digest.update(outcome.encode())
        return digest.hexdigest()[:8]

    return first if (first := once()) == once() else ""
