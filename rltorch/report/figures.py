"""Figures for print: panels of curves, sensitivities and maps, saved as PNG and PDF."""

import itertools
import math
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

from rltorch.metrics.catalog import described
from rltorch.report import pictures, pooling, stats
from rltorch.report.pooling import Entry
from rltorch.results import storage

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]  # Okabe and Ito's
DASHES = ["-", "--", ":", "-."]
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
    colours: int = len(COLOURS)  # after this many lines the colours repeat, with another dash
    lines: list[Any] = field(default_factory=list, init=False)

    def draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def band(self, ax: Axes, x: Any, interval: stats.Interval, label: str, **style: Any) -> None:
        dash, colour = divmod(len(self.lines), self.colours)
        self.lines += ax.plot(
            x,
            interval.mean,
            color=COLOURS[colour],
            linestyle=DASHES[dash % len(DASHES)],
            linewidth=1.3,
            label=label,
            **style,
        )
        ax.fill_between(x, interval.low, interval.high, color=COLOURS[colour], alpha=0.2, linewidth=0)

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

    def draw(self, ax: Axes) -> None:
        means = []
        for entry in self.entries:
            if curve := entry.curve(self.metric):
                axis, x, y = curve
                interval = stats.interval(self.scale * (y + self.shift))
                self.band(ax, x, interval, entry.family if self.brief else entry.label)
                ax.set(xlabel=f"{axis}s", ylabel=_named(self.metric))
                means.append(interval.mean)
        targets = {entry.optimal.get(self.metric) for entry in self.entries} if self.optimum is None else {self.optimum}
        if len(targets) == 1 and (target := targets.pop()) is not None:
            self.level(ax, target, "exact" if self.entries[0].result.estimates == "policy" else "optimal")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.margins(x=0)
        later = np.concatenate([mean[len(mean) // 10 :] for mean in means])
        # A steep start is cut off, so that the rest can be read.
        if not self.axes and np.isfinite(later).any():
            (bottom, top), low, high = ax.get_ylim(), np.nanmin(later), np.nanmax(later)
            if high > low and low - bottom > 3 * (high - low):
                ax.set_ylim(
                    low - (high - low), min(top, max(high + 0.15 * (high - low), ax.dataLim.y1 + 0.05 * (high - low)))
                )


@dataclass
class Sensitivity(Panel):
    """A final metric against one hyperparameter, with a line for each value of the others."""

    metric: str
    entries: list[Entry]
    key: str

    def draw(self, ax: Axes) -> None:
        for family, entries in pooling.families([entry for entry in self.entries if self.key in entry.params]).items():
            others = [key for key in pooling.varied([entry.params for entry in entries]) if key != self.key]
            entries.sort(key=lambda entry: [entry.params[key] for key in (*others, self.key)])
            for values, members in itertools.groupby(entries, lambda entry: [entry.params[key] for key in others]):  # noqa: B023
                line = list(members)
                interval = stats.Interval(*np.array([stats.interval(entry.metric(self.metric)) for entry in line]).T)
                label = " ".join([family, *(f"{key}={value:g}" for key, value in zip(others, values, strict=True))])
                self.band(ax, [entry.params[self.key] for entry in line], interval, label, marker="o", markersize=3)
        xs = [entry.params[self.key] for entry in self.entries if self.key in entry.params]
        ax.set(
            xlabel=_named(self.key),
            ylabel=_named(self.metric),
            xscale="log" if min(xs) > 0 and max(xs) > 20 * min(xs) else "linear",
        )


@dataclass
class StateValues(Panel):
    """The mean V of each state, beside the exact one."""

    entries: list[Entry]

    def draw(self, ax: Axes) -> None:
        result = self.entries[0].result
        states = result.acts.nonzero()[:, 0].tolist()
        names = [_literal(result.observation_space.label(state)) for state in states]
        for entry, marker in zip(self.entries, itertools.cycle("o+s^")):
            self.band(
                ax,
                names,
                stats.interval(entry.result.v[entry.parts[0][1]][:, states].numpy()),
                entry.family,
                marker=marker,
                markerfacecolor="none",
            )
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
            maps.append(pictures.Map(entry.family, result.v[k].nanmean(0), result.actions[k].mode(0).values, self.path))
        if self.optimal and result.true_v is not None and result.optimal_actions is not None:
            maps.append(pictures.Map("optimal", result.true_v[k], result.optimal_actions[k], self.path))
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


def save(stem: Path, panels: Sequence[Panel], across: int = 3, size: Sequence[float] = (4.6, 3.4)) -> None:
    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    with matplotlib.rc_context(STYLE):
        figure = Figure((size[0] * across, size[1] * down), layout="constrained")
        for place, panel in enumerate(panels, 1):
            ax = figure.add_subplot(down, across, place)
            panel.draw(ax)
            ax.set(**panel.axes)
            if 0 < len(panel.lines) <= 24:
                ax.legend(
                    panel.lines, [_literal(line.get_label()) for line in panel.lines], ncols=1 + len(panel.lines) // 13
                )
        for kind in ("png", "pdf"):
            with storage.writing(stem.with_suffix(f".{kind}")) as file:
                figure.savefig(file, format=kind, dpi=200)
