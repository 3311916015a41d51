"""What a job has measured since it last reported."""

import time
from dataclasses import dataclass

import numpy as np

from rltorch.results.curves import Curve
from rltorch.results.result import Result
from rltorch.results.snapshots import Snapshot


@dataclass(frozen=True)
class Progress:
    curves: dict[str, Curve]  # their new points
    axis: str  # of the grades, and of all that follows
    ranking: str | None  # the curve that tells how well a run has learned
    times: dict[int, float]  # the time of day at each x
    optimal: dict[int, list[dict[str, float]]]  # each setting's targets at each x. Empty without a model
    snapshots: list[Snapshot]
    outline: Result | None  # all but what was learned, to draw the snapshots on

    def optimum(self, setting: int, name: str, x: int) -> float | None:
        targets = self.optimal.get(x)
        return targets[setting].get(name) if targets else None

    def time_at(self, axis: str, x: int) -> float:
        if axis != self.axis or not self.times:
            return time.time()
        if x in self.times:
            return self.times[x]
        return float(np.interp(x, list(self.times), list(self.times.values())))
