"""What a little random play shows of a real environment."""

import copy
import hashlib
import random
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from rltorch.envs.gym.instance import Instance, seeded_globals
from rltorch.envs.problem import Problem

STEPS = 100


def _play(problem: Problem, time_limit: int | None) -> Iterator[str]:
    """Each step's outcome, as text."""
    problem = replace(problem, observations=copy.deepcopy(problem.observations))  # it may learn from what it sees
    assert problem.make is not None
    real, rng = Instance(problem.make(), problem, time_limit), np.random.default_rng(0)
    with closing(real.env):
        _, mask = real.reset(0)
        while True:
            action = int(rng.integers(problem.actions.size) if mask is None else rng.choice(np.flatnonzero(mask)))
            state, mask, reward, terminated, truncated = real.step(action)
            yield f"{state} {reward:.4g} {terminated} {truncated}"
            if terminated or truncated:
                _, mask = real.reset()


def checksum(problem: Problem) -> str:
    """Tells apart environments of one name, as a class is before and after an edit. Empty if play does not repeat."""
    first, second = (_digest(problem, None)[0] for _ in range(2))
    return first if first == second else ""


def repeats(problem: Problem) -> bool:
    """Whether one seed gives the same play twice. Episodes are kept short, since it is `reset` that reseeds."""
    return _digest(problem, 10) == _digest(problem, 10)


def _digest(problem: Problem, time_limit: int | None) -> tuple[str, float, float]:
    """Of some seeded play, with what the global generators give after it."""
    digest = hashlib.sha256()
    with seeded_globals(0):
        with suppress(Exception):  # training will meet the same fault, and keep what it learned
            for outcome in islice(_play(problem, time_limit), STEPS):
                digest.update(outcome.encode())
        return digest.hexdigest()[:8], random.random(), np.random.random()  # noqa: NPY002
