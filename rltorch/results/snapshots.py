"""What a typical run had learned at some moment of training, kept to be pictured."""

from typing import NamedTuple

from torch import Tensor

MAX_PICTURED = 32  # settings of a job


class Snapshot(NamedTuple):
    setting: int
    x: int  # the step or the episode
    seed: int
    ranking: str  # the metric in which this seed was the median
    v: Tensor  # [states], NaN where unvisited. It may stop at the last state that was visited
    actions: Tensor  # [states]
