"""Figures for print: panels of curves, sensitivities and maps, saved as PNG and PDF."""

import io
import itertools
import math
import textwrap
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.ndimage import convolve1d

from rltorch.metrics.catalog import described
from rltorch.report import palette, pictures, pooling, stats
from rltorch.report.pooling import Entry
from rltorch.results import storage

LEGEND_WIDTH = 56  # characters
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
}
NAMES = {
    "lr.alpha": "step size \N{GREEK SMALL LETTER ALPHA}",
    "explore.epsilon": "exploration rate \N{GREEK SMALL LETTER EPSILON}",
    "gamma": "discount \N{GREEK SMALL LETTER GAMMA}",
}


def _literal(words: str) -> str:
    """A user's text, kept from being read as a formula."""
    return words.replace("$", r"\$")


def _named(key: str) -> str:
    return NAMES.get(key, key if "." in key else described(key).title)


@dataclass
class Panel:
    _: KW_ONLY
    axes: dict[str, Any] = field(default_factory=dict)  # Matplotlib's: title, ylim, yscale and so on
    lines: list[Any] = field(default_factory=list, init=False)

    def draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def band(self, ax: Axes, x: Any, interval: stats.Interval, label: str, **style: Any) -> None:
        self.lines += ax.plot(x, interval.mean, linewidth=1.3, label=label, **style)
        ax.fill_between(x, interval.low, interval.high, color=style["color"], alpha=0.2, linewidth=0)

    def level(self, ax: Axes, y: float, label: str) -> None:
        self.lines.append(ax.axhline(y, color="black", linestyle=":", linewidth=1, label=label))


@dataclass
class Curves(Panel):
    """Means over seeds, in their 95% intervals. Values are drawn as `scale * (y + shift)`."""

    metric: str
    entries: list[Entry]
    shift: float = 0
    scale: float = 1
    optimum: float | None = None
    brief: bool = False  # whether to leave the settings out of the labels
    smooth: int = 1  # how many neighbouring points of each run to average

    def draw(self, ax: Axes) -> None:
        means, axes = [], set()
        for entry, style in zip(self.entries, palette.styles(self.entries), strict=True):
            if curve := entry.curve(self.metric):
                axis, x, y = curve
                if self.axes.get("xscale") == "log":  # where step 0 has no place
                    x, y = x[x > 0], y[:, x > 0]
                interval = stats.interval(self.scale * (_smoothed(y, self.smooth) + self.shift))
                label = entry.family if self.brief else entry.label
                self.band(ax, x, interval, label, marker="o" if len(x) == 1 else "", **style)
                means.append(interval.mean)
                axes.add(f"{axis}s")
        targets = {entry.optimal.get(self.metric) for entry in self.entries} if self.optimum is None else {self.optimum}
        if len(targets) == 1 and (target := targets.pop()) is not None:
            self.level(ax, target, "exact" if self.entries[0].result.estimates == "policy" else "optimal")
        ax.set(xlabel=" or ".join(sorted(axes)), ylabel=_named(self.metric))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.margins(x=0)
        if not self.axes and self.metric == "online_return":
            _cut_steep_start(ax, means)


def _smoothed(y: np.ndarray, width: int) -> np.ndarray:
    """Each point of [runs, points] as the mean of those around it that have a value."""
    if width == 1:
        return y
    known, window = np.isfinite(y), np.ones(min(width, 2 * y.shape[1]))
    total = convolve1d(np.where(known, y, 0), window, output=np.float64, mode="constant")
    count = convolve1d(known, window, output=np.float64, mode="constant")
    return np.where(np.isinf(y), y, total / np.where(count > 0, count, np.nan))


def _cut_steep_start(ax: Axes, means: list[np.ndarray]) -> None:
    """So that the rest can be read."""
    later = [value for mean in means for value in mean[len(mean) // 25 :] if math.isfinite(value)]
    low, high = min(later, default=0), max(later, default=0)
    bottom, top = ax.get_ylim()
    span = high - low
    if span > 0 and low - bottom > 3 * span:
        ax.set_ylim(low - span, min(top, max(high + 0.15 * span, ax.dataLim.y1 + 0.05 * span)))


@dataclass
class Sensitivity(Panel):
    """A final metric against one hyperparameter, with a line for each value of the others."""

    metric: str
    entries: list[Entry]
    key: str

    def draw(self, ax: Axes) -> None:
        lines = self.by_label()
        styles = palette.styles([line[0] for line in lines.values()])
        for (label, line), style in zip(lines.items(), styles, strict=True):
            interval = stats.Interval(*np.array([stats.interval(entry.metric(self.metric)) for entry in line]).T)
            self.band(
                ax, [entry.params[self.key] for entry in line], interval, label, marker="o", markersize=3, **style
            )
        xs = [entry.params[self.key] for line in lines.values() for entry in line]
        ax.set(
            xlabel=_named(self.key),
            ylabel=_named(self.metric),
            xscale="log" if min(xs) > 0 and max(xs) > 20 * min(xs) else "linear",
        )

    def by_label(self) -> dict[str, list[Entry]]:
        """The entries of each line, from left to right."""
        lines: dict[str, list[Entry]] = {}
        for family, entries in pooling.families([entry for entry in self.entries if self.key in entry.params]).items():
            others = [key for key in pooling.varied([entry.params for entry in entries]) if key != self.key]
            for entry in sorted(entries, key=lambda entry: [entry.params[key] for key in (*others, self.key)]):
                label = " ".join([family, *(f"{key}={entry.params[key]:.12g}" for key in others)])
                lines.setdefault(label, []).append(entry)
        return lines


@dataclass
class StateValues(Panel):
    """The mean V of each state, beside the exact one."""

    entries: list[Entry]

    def draw(self, ax: Axes) -> None:
        result = self.entries[0].result
        states = result.acts.nonzero()[:, 0].tolist()
        names = [_literal(result.observation_space.label(state)) for state in states]
        for entry, style, marker in zip(self.entries, palette.styles(self.entries), itertools.cycle("o+s^")):
            interval = stats.interval(entry.result.v[entry.parts[0][1]][:, states].numpy())
            self.band(ax, names, interval, entry.family, marker=marker, markerfacecolor="none", **style)
        if result.true_v is not None:
            self.lines += ax.plot(names, result.true_v[0, states], "k:", linewidth=1, label="exact")
        ax.set(xlabel="state", ylabel="value")


@dataclass
class Maps(Panel):
    """Each entry's mean values and most common actions."""

    entries: list[Entry]
    path: bool = False
    optimal: bool = False  # whether to add the exact solution

    def maps(self) -> list[pictures.Map]:
        maps = []
        for entry in self.entries:
            result, k, _ = entry.parts[0]
            maps.append(pictures.Map(entry.label, result.v[k].nanmean(0), result.actions[k].mode(0).values, self.path))
        if self.optimal and (truth := pictures.exact_map(result, k, self.path)):
            maps.append(truth)
        return maps

    def draw(self, ax: Axes) -> None:
        ax.imshow(pictures.draw(self.entries[0].result, self.maps()))
        ax.set_axis_off()


@dataclass
class Round(Panel):
    """Policy iteration's first run after a round: values with the improved policy, or visit counts."""

    entries: list[Entry]
    share: float  # of the way from the first round to the last
    visits: bool = False

    def draw(self, ax: Axes) -> None:
        result = self.entries[0].result
        k = round(self.share * (len(result.history["v"]) - 1))
        v, actions, visits = (result.history[name][k] for name in ("v", "actions", "visits"))
        shown = (
            pictures.Map("", visits.float())
            if self.visits
            else pictures.Map("", torch.where(visits > 0, v, math.nan), actions)
        )
        ax.imshow(pictures.draw(result, [shown]))
        ax.set_title(f"round {k + 1}: {'samples behind V' if self.visits else 'V and the next policy'}")
        ax.set_axis_off()


class Inline(Figure):
    """One that a notebook shows, though pyplot knows nothing of it."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=120)
        return file.getvalue()


def draw(panels: Sequence[Panel], across: int = 3, size: Sequence[float] = (4.6, 3.4)) -> Inline:
    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    with matplotlib.rc_context(STYLE):
        figure = Inline((size[0] * across, size[1] * down), layout="constrained")
        for place, panel in enumerate(panels, 1):
            ax = figure.add_subplot(down, across, place)
            panel.draw(ax)
            ax.set(**panel.axes)
            if 0 < len(panel.lines) <= 24:
                labels = [textwrap.fill(_literal(line.get_label()), LEGEND_WIDTH) for line in panel.lines]
                ax.legend(panel.lines, labels, ncols=1 + len(labels) // 14)
    return figure


def save(stem: Path, panels: Sequence[Panel], **layout: Any) -> None:
    """As PNG and PDF. `layout` is for `draw`."""
    figure = draw(panels, **layout)
    for kind in ("png", "pdf"):
        with matplotlib.rc_context(STYLE), storage.writing(stem.with_suffix(f".{kind}")) as file:
            figure.savefig(file, format=kind, dpi=200)
