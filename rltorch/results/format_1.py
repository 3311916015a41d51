"""The names and shapes of format 1, which release 0.1.0 wrote."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

ESTIMATES = dict.fromkeys(("sarsa", "expected_sarsa", "mc_control"), "behaviour") | {"mc_eval": "policy"}
NAMES = {
    "state": "copies['place'].state",
    "hidden/state": "copies['place'].key",
    "hidden/key": "copies['place'].key",
    "action": "copies['action']",
    **{name: f"copies['tally'].{name}" for name in ("steps", "episodes", "age", "score", "earned", "error")},
    "returns": "returns",
    "lengths": "lengths",
    "round_end": "copies['trail'].stop",
    "env/known_legal": "known_legal",
    "env/reported": "reported",
    "table/Q": "values",
    "table/V": "values",
    "table/explore.visits": "state_visits",
    "table/episode.steps": "path",
    "table/episode.stamps": "stamps",
    "table/episode.length": "copies['trail'].length",
    "table/episode.serial": "copies['trail'].serial",
    "table/ended": "copies['trail'].unwinding",
    "table/G": "copies['trail'].gain",
    **{f"table/{name}": name for name in ("actions", "rounds", "quiet", "seen", "snapshots")},
}


def upgraded(state: dict[str, Any], fresh: dict[str, Tensor], seeds: int, ticks_per_step: int) -> dict[str, Any]:
    """`fresh` holds the tensors of a new run of the same job, and supplies those that format 1 did not store."""
    old, tensors = state["learner"], {}
    for name, tensor in fresh.items():
        if name.endswith("/record"):
            tensors[name] = _record(old, tensor)
        elif name in ("returns", "lengths"):
            tensors[name] = old[name][:, :-1]
        elif name in ("round_end", "table/actions", "table/snapshots") and not _fits(old.get(NAMES[name]), tensor):
            tensors[name] = tensor
        else:
            tensors[name] = old[NAMES[name]].reshape(tensor.shape)

    # Most curves covered only the first 64 seeds, and Monte Carlo always took two ticks a step.
    monitor = state["monitor"]
    points = {
        name: [(x, y if name == "steps_per_second" else pad(y, (0, seeds - y.shape[1]), value=math.nan)) for x, y in p]
        for name, p in monitor["points"].items()
    }
    diverged = torch.zeros(len(old["values"]) // seeds, dtype=torch.bool)
    return {
        "tick": state["tick"] * ticks_per_step // (2 if "path" in old else 1),
        "episode": 0,
        "seconds": state["seconds"],
        "tensors": tensors,
        "observations": None,
        "monitor": monitor | {"axis": "step", "points": points, "diverged": diverged, "previous_amounts": {}},
    }


def _fits(saved: Tensor | None, tensor: Tensor) -> bool:
    return saved is not None and saved.numel() == tensor.numel()


def _record(old: dict[str, Tensor], fresh: Tensor) -> Tensor:
    """Fewer jobs kept counts and rounding errors. Without counts, a cell that is not -0.0 had been updated."""
    updated = old["values"].view(torch.int32) != torch.iinfo(torch.int32).min
    record = old.get("ledger", updated.int()[..., None])
    return pad(record, (0, fresh.shape[-1] - record.shape[-1])).reshape(fresh.shape)
