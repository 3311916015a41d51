"""The exact model of an ordinary Gymnasium environment, found by running its own code through every random branch.

1. `survey` finds every place that the code can keep state in, and `instances` how new instances differ.
2. `substitutes` take the place of generators (see `generators`, `continuous` and `branches`) and of the clock.
3. `sandbox` runs `reset` and `step` from `snapshots`. It guesses that each attribute is a constant, then that it is
   bookkeeping or a step counter (see `inert`), and starts again whenever a guess is proved wrong.
4. `search` visits every state, and `model` merges those that act alike.
5. Real play must then agree with the model.

Whatever cannot be proved raises `Doubt`, and the environment is stepped live.
"""

import copy
import warnings
from collections.abc import Callable, Hashable
from contextlib import closing

from rltorch.envs.gym.discovery.attempt import Attempt
from rltorch.envs.gym.discovery.model import Model
from rltorch.envs.gym.discovery.signals import Doubt
from rltorch.envs.gym.instance import seeded_globals
from rltorch.envs.problem import Problem
from rltorch.errors import UserError

REMEMBERED = 4  # environments, so that a sweep discovers each once

_found: dict[Hashable, Model | str] = {}


def discover(problem: Problem) -> Model | str:
    """The model of a problem that has `make`, or else what stood in the way. One thread may be in here at a time."""
    with seeded_globals(0), warnings.catch_warnings(action="ignore"):
        return copy.deepcopy(_or_reason(lambda: _remembered(problem)))


def _remembered(problem: Problem) -> Model | str:
    assert problem.make is not None
    with closing(problem.make()) as env:
        attempt = Attempt(problem, env)
        key = attempt.fingerprint()
        if key not in _found:
            _found[key] = _or_reason(attempt.model)
        if len(_found) > REMEMBERED:
            del _found[next(iter(_found))]
        return _found[key]


def _or_reason(find: Callable[[], Model | str]) -> Model | str:
    try:
        return find()
    except (Doubt, UserError) as obstacle:
        reason = str(obstacle)
    except Exception as error:  # if the fault is the environment's own, training will show its traceback
        reason = f"going through its states raised {type(error).__name__}: {str(error)[:150]}"
    return " ".join(reason.split()).rstrip(".")
