"""Panels that only presets ask for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from rltorch.metrics.catalog import described
from rltorch.report import comparison, figures, stats
from rltorch.report.pooling import Entry

OF_THE_BUDGET = ("label", "steps", "episodes")


@dataclass
class _Refined(Entry):
    """An entry whose curves begin with the closer points of a shorter job."""

    shorter: list[Entry] = field(default_factory=list)  # longest first

    def curve(self, name: str) -> tuple[str, np.ndarray, np.ndarray] | None:
        curve = super().curve(name)
        for entry in self.shorter:
            if curve and (start := entry.curve(name)):
                (axis, x, y), (_, first_x, first_y) = curve, start
                later = x > first_x[-1]
                curve = axis, np.concatenate([first_x, x[later]]), np.concatenate([first_y, y[:, later]], axis=1)
        return curve


@dataclass
class Spliced(figures.Curves):
    """Curves for a log axis. Jobs that differ only in their budget make the same runs, and are drawn as one line."""

    def __post_init__(self) -> None:
        lines: dict[str, list[Entry]] = {}
        for entry in self.entries:
            method: dict[str, Any] = {key: value for key, value in entry.config.items() if key not in OF_THE_BUDGET}
            lines.setdefault(repr((method, entry.params, entry.result.environment, entry.runs.tolist())), []).append(
                entry
            )
        self.entries = []
        for line in lines.values():
            longest, *shorter = sorted(line, key=lambda entry: -entry.result.steps)
            self.entries.append(_Refined(**vars(longest), shorter=shorter))


@dataclass
class Valleys(figures.Sensitivity):
    """Many lines of errors, each named at its lowest point. It has no bands: those of diverging runs cover the rest."""

    rename: dict[str, str] = field(default_factory=dict)  # parts of a label, and what to write instead

    def band(self, ax: Axes, x: Any, interval: stats.Interval, label: str, **style: Any) -> None:
        ax.plot(x, interval.mean, linewidth=1.3, color=style["color"], linestyle=style["linestyle"])
        for old, new in self.rename.items():
            label = label.replace(old, new)
        lowest = np.nan_to_num(interval.mean, nan=np.inf).argmin()
        ax.annotate(
            label,
            (x[lowest], interval.mean[lowest]),
            xytext=(0, -2),
            textcoords="offset points",
            va="top",
            color=style["color"],
            fontsize=8,
            parse_math=False,
            path_effects=[withStroke(linewidth=2, foreground="white")],
        )


@dataclass
class Winners(figures.Panel):
    """Each method at its best setting, scored on the seeds that had no part in choosing it."""

    metric: str  # a leading minus says that lower is better
    entries: list[Entry]

    def draw(self, ax: Axes) -> None:
        results = {id(entry.result): entry.result for entry in self.entries}
        compared = comparison.of_results(list(results.values()), self.metric)
        mean, low, high, _ = np.array([winner.score for winner in compared.winners]).T
        rows = np.arange(len(mean))
        ax.hlines(rows, low, high, color="black", linewidth=1.3)
        ax.plot(mean, rows, "ko", markersize=4)
        ax.set_yticks(rows, [winner.entry.label for winner in compared.winners], parse_math=False)
        ax.set(xlabel=described(compared.metric).title, ylim=(len(rows) - 0.5, -0.5))
