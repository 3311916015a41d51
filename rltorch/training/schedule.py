"""When a job stops to take a point of its curves, to grade its runs, and to keep a snapshot for a picture."""

import bisect
import itertools
import math

import numpy as np

from rltorch.config.schema import Config
from rltorch.metrics.grader import Grader
from rltorch.results.snapshots import MAX_PICTURED

GRADING_SHARE = 1 / 60  # of the time that training takes
FREE_GRADING = 25_600_000  # training steps' worth for a setting, however short the job: about 50 ms
FREE_SETTINGS = 4  # a larger grid has no more in all
PICTURES = 12_800_000  # training steps' worth that the share keeps back for a setting's pictures
TYPICAL_EPISODE, LONG_EPISODE = 50, 1000  # guesses, in steps
LEAST_EARLY, VISITS = 1000, 10  # little is learned in fewer steps, or with fewer steps for each cell of the table
MAX_SNAPSHOTS, FREE_SNAPSHOTS = 4, 8  # for a setting; and for a job, however short
SNAPSHOT_STEPS = 500_000_000  # of training that pay for drawing one more


class Schedule:
    """A point is a tick or, by the `axis`, an episode. The clock has no say, so a resumed job has the same points."""

    def __init__(self, config: Config, grader: Grader, axis: str, ticks_per_step: int, live: bool) -> None:
        self.count = config.log_points
        self.end = math.ceil((config.steps or config.episodes or 0) / config.num_envs) * ticks_per_step
        self.open_ended = bool(config.episodes) and axis == "step"  # so `end` is only the earliest that it could be
        steps = config.steps or TYPICAL_EPISODE * (config.episodes or 0)

        regular, last = [0], self.end * LONG_EPISODE if self.open_ended else self.end
        while regular[-1] < last:
            regular.append(self.next_regular(regular[-1]))
        # On a long job all the learning may come before the first regular point. These points have only grades.
        self.early: list[int] = []
        if self.count > 1 and not self.open_ended:
            least = max(LEAST_EARLY, VISITS * grader.cells) * self.end / steps
            halves = (regular[1] >> k for k in itertools.count(1))
            self.early = sorted(itertools.takewhile(lambda point: point >= least, halves))

        budget = steps * GRADING_SHARE  # for each run
        if not live:  # whose steps are so slow that nothing is free, and pictures do not count
            budget = max(budget - PICTURES / config.seeds, _free_grading(config, grader, steps))
        affordable = max(int(budget // grader.cost) - 1, 0)  # beside the final grades
        start = [0] if self.count > 1 and (affordable or not live) else []
        if affordable and grader.player:  # with a model, untrained runs are alike and cost little to grade
            affordable -= 1
        candidates = self.early + regular[1:-1] if self.count > 1 else []
        graded = start + _spread_by_ratio(candidates, last, affordable)
        self.graded = set(graded)
        if not grader.asked:
            self.early = [point for point in self.early if point in self.graded]

        paid_for = FREE_SNAPSHOTS // len(grader.settings) + steps * config.seeds // SNAPSHOT_STEPS
        self.snapshots = set(_spread_evenly(graded[1:] or graded, min(max(paid_for, 1), MAX_SNAPSHOTS)))
        self.pictured = min(len(grader.settings), MAX_PICTURED if paid_for else FREE_SNAPSHOTS)  # the first settings

    def next_regular(self, after: int) -> int:
        """These are evenly spaced. Where the last tick is unknown, they lie ever further apart."""
        if not self.open_ended:
            return -(-(after * self.count // self.end + 1) * self.end // self.count)
        point = 0
        while point <= after:
            point += max(32, 5 * max(point, self.end) // self.count)
        return point

    def next_point(self, after: int) -> int:
        index = bisect.bisect_right(self.early, after)
        return self.early[index] if index < len(self.early) else self.next_regular(after)


def _free_grading(config: Config, grader: Grader, steps: int) -> float:
    """What a short job may spend on grading a run, in training steps. It is too little for anyone to wait for."""
    free = FREE_GRADING / max(config.seeds, 64) * min(1, FREE_SETTINGS / len(grader.settings))
    return min(free, steps / 4) if grader.player else free  # the steps of tensor dynamics can be slow


def _spread_by_ratio(points: list[int], end: int, count: int) -> list[int]:
    """At most `count` of them, each about the same multiple of the one before, since learning slows down."""
    if count >= len(points):
        return points
    wanted = np.geomspace(points[0], end, count + 2)[1:-1]
    nearest, order = np.searchsorted(points, wanted, "right") - 1, np.arange(count)
    distinct = np.maximum.accumulate(nearest - order).clip(max=len(points) - count) + order
    return [points[index] for index in distinct]


def _spread_evenly(points: list[int], count: int) -> list[int]:
    if count >= len(points):
        return points
    return [points[(2 * k + 1) * len(points) // (2 * count)] for k in range(count)]
