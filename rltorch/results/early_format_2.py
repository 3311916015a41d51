"""The first checkpoints of format 2 laid out a planner's `Model` and a short `Window` in other ways."""

import re

import torch
from torch import Tensor


def upgraded(saved: dict[str, Tensor], fresh: dict[str, Tensor]) -> dict[str, Tensor]:
    """`fresh` holds the tensors of a new run of the same job. Any other checkpoint comes back as it is."""
    tensors = dict(saved)
    for name in fresh.keys() - saved.keys():
        if name.endswith(".outcomes"):
            tensors |= _model(saved, name.removesuffix(".outcomes"))
        elif match := re.fullmatch(r"(.+)\.recent\.(\d+)\.(\d)", name):
            tensors[name] = _recent(saved, match[1], ago=int(match[2]))[int(match[3])]
    return tensors


def _model(saved: dict[str, Tensor], model: str) -> dict[str, Tensor]:
    """Each visited state had one row: the state and its number of outcomes, and then those, in slots from 1."""
    rows, place, slot = (saved[f"{model}.{name}"] for name in ("rows", "place", "slot"))
    actions, (state, known) = slot.shape[-1], rows[:, :, 0].unbind(-1)
    return {
        f"{model}.visited": (state << (actions - 1).bit_length()) | (known - 1).clamp(min=0),
        f"{model}.outcomes": rows[:, :, 1 : actions + 1].flatten(1, 2),
        f"{model}.slot": torch.where(slot < 0, slot, place[..., None] * actions + slot - 1),
    }


def _recent(saved: dict[str, Tensor], window: str, ago: int) -> tuple[Tensor, ...]:
    """The state, action and reward of an earlier step. Every step went into the ring."""
    pairs, rewards = saved[f"{window}.pairs"], saved[f"{window}.rewards"]
    cell = torch.arange(len(rewards)), (saved["steps"] - ago) % rewards.shape[1]
    return *pairs[cell].unbind(-1), rewards[cell]
