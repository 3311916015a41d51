"""Monte Carlo values from trajectories that were recorded elsewhere."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rltorch.errors import UserError


class StateValues(NamedTuple):
    """By state label. A state that no trajectory visits is in neither."""

    values: dict[Hashable, float]
    visits: dict[Hashable, int]


def mc_values(
    trajectories: Iterable[Sequence[Hashable]],
    rewards: float | Iterable[Sequence[float]] = -1.0,
    *,
    terminal_rewards: dict[Hashable, float] | None = None,
    gamma: float = 1.0,
    visit: str = "first",
) -> StateValues:
    """Average the returns that follow the first, the last or every visit to each state.

    A trajectory lists its states, the terminal one last. `rewards` is one number for every step,
    or a list for each trajectory with one for each step. `terminal_rewards` is added to the
    reward of the step that ends in that state. A terminal state itself is worth 0.
    """
    if visit not in ("first", "every", "last") or not 0 <= gamma <= 1:
        raise UserError(f"visit={visit} must be first, every or last, and gamma={gamma} from 0 to 1.")
    paths = [_listed(states, "trajectories") for states in trajectories]
    rewards = _plain(rewards)
    if isinstance(rewards, Iterable):
        payments = [_listed(paid, "rewards") for paid in rewards]
    else:
        payments = [[rewards] * (len(path) - 1) for path in paths]
    if len(payments) != len(paths):
        raise UserError(f"There are {len(paths)} trajectories and {len(payments)} lists of rewards. Give one for each.")

    returns: dict[Hashable, list[float]] = defaultdict(list)
    for number, (states, paid) in enumerate(zip(paths, payments, strict=True), 1):
        if len(paid) != len(states) - 1:
            raise UserError(
                f"Trajectory {number} has {len(states)} states and {len(paid)} rewards. "
                "It needs one state more than rewards."
            )
        if paid:
            paid[-1] += (terminal_rewards or {}).get(states[-1], 0)
        if not all(map(math.isfinite, paid)):
            raise UserError(f"Trajectory {number} has a reward that is not a finite number.")
        gain, backward = 0.0, []
        for state, reward in zip(reversed(states[:-1]), reversed(paid), strict=True):
            gain = reward + gamma * gain
            backward.append((state, gain))
        # A dict keeps the last entry for each state.
        kept = backward if visit == "every" else dict(backward if visit == "first" else reversed(backward)).items()
        for state, gain in kept:
            returns[state].append(gain)

    ends = [path[-1] for path in paths if path[-1] not in returns]
    for state in ends:
        returns[state].append(0.0)
    return StateValues({s: fmean(g) for s, g in returns.items()}, {s: len(g) for s, g in returns.items()})


def _listed(items: Any, name: str) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0:
        raise UserError(f"{name} must hold a list for each trajectory, and holds {items!r}. Put brackets round each.")
    return [_plain(item) for item in items]


def _plain(label: Any) -> Any:
    """Tensors hash by identity and lists not at all, so both become plain values and tuples."""
    label = label.tolist() if hasattr(label, "tolist") else label
    return tuple(map(_plain, label)) if isinstance(label, list) else label
