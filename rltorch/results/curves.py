"""Learning curves, kept for each run so that experiments can be pooled later."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

MAX_EPISODES, GROUPS = 1000, 250  # with more episodes than the first, a point is the mean of a group


class Curve(NamedTuple):
    axis: str  # "step" or "episode"
    x: Tensor  # [points]
    y: Tensor  # [settings, seeds, points]. NaN where there is no value


def episode_curves(returns: Tensor, lengths: Tensor, budget: int, after: int = 0) -> dict[str, Curve]:
    """A point for each episode beyond `after`, or for each group of episodes if there are very many."""
    width, done = 1 if budget <= MAX_EPISODES else math.ceil(budget / GROUPS), returns.shape[-1]
    whole = done // width * width
    ragged = done == budget and after < done != whole
    x = torch.tensor([*range(after + width, whole + 1, width), *[done] * ragged])
    if not len(x):
        return {}

    def grouped(y: Tensor) -> Tensor:
        if width == 1:
            return y[..., after:].cpu()
        groups = y[..., after:whole].unflatten(-1, (max(whole - after, 0) // width, width))
        parts = [groups, y[..., None, whole:]] if ragged else [groups]
        return torch.cat([torch.from_numpy(part.cpu().numpy().mean(-1, dtype="float32")) for part in parts], -1)

    return {
        "online_return": Curve("episode", x, grouped(returns)),
        "episode_length": Curve("episode", x, grouped(lengths)),
    }
