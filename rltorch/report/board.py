"""What TensorBoard shows of a job. Each setting is one of its runs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from rltorch.config.schema import Config
from rltorch.metrics.catalog import described
from rltorch.report import events, names, stats
from rltorch.report.pictures import Png
from rltorch.report.progress import Progress
from rltorch.results.curves import Curve
from rltorch.results.result import Result
from rltorch.results.snapshots import MAX_PICTURED

# The pages of charts sort a digit before all else, and the HParams tab sorts a dot before a digit.
# So the charts open with the first of these groups, and the table with the second.
LEARNING, RANK = "1_learning", ".rank"
NOT_HPARAMS = {"backend", "device", "threads", "checkpoint_every", "log_points", "algo.checksum", "algo.name"}


class Board:
    def __init__(self, root: Path, config: Config, identity: str) -> None:
        self.config, self.environment = config, names.environment(config, identity)
        folder = root.resolve().parent
        self.runs = names.runs(config, self.environment, folder.name)
        events.remove_other_runs(root, self.runs)
        self.files = [events.EventFile(root / run) for run in self.runs]
        # An open page fails on a run that has lost all its pictures. So a resumed one stays as it is until it has one.
        self.waiting = {setting for setting, file in enumerate(self.files[:MAX_PICTURED]) if file.earlier}
        self.written: dict[str, int] = {}  # each curve's last x
        self.charted = {"steps_per_second"}  # the curves that need no more charts in Custom Scalars
        self.charts: dict[str, dict[str, events.Chart]] = {}  # of Custom Scalars, by section and title

        values = config.plain()
        shown = {key: value for key, value in values.items() if key not in NOT_HPARAMS | {"env.name", "env.id"}}
        shown |= {"algo": config.algo.name, "env": self.environment}
        for file, run, setting in zip(self.files, self.runs, config.settings(), strict=True):
            file.add([events.event(events.hparams(shown | setting, f"{run} in {folder}"))])
        self.text("~config", yaml.safe_dump(values, allow_unicode=True), 0)
        self.flush()

    def flush(self) -> None:
        for setting, file in enumerate(self.files):
            if setting not in self.waiting:
                file.flush()

    def section(self, axis: str) -> str:
        """Curves share a chart only if they share an environment and an axis."""
        return self.environment if axis == "step" else f"{self.environment},by_{axis}"

    def text(self, tag: str, words: str, x: int) -> None:
        self.files[0].add([events.event(events.text(tag, words), x)])

    def picture(self, setting: int, png: Png, x: int, when: float | None = None) -> None:
        self.files[setting].add([events.event(events.image("values and policy", *png), x, when)])
        self.waiting.discard(setting)

    def curves(self, progress: Progress) -> None:
        self._lay_out(progress)
        for setting, file in enumerate(self.files):
            points: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
            for name, curve in progress.curves.items():
                for x, values in self._points(progress, setting, name, curve):
                    points[curve.axis, x] |= values
            file.add(
                events.event(events.scalars(values), x, progress.time_at(axis, x))
                for (axis, x), values in sorted(points.items())
            )
        self.written |= {name: int(curve.x[-1]) for name, curve in progress.curves.items()}

    def _points(
        self, progress: Progress, setting: int, name: str, curve: Curve
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """The value of each tag that comes from a curve, at each of its points."""
        section, banded = self.section(curve.axis), curve.y.shape[1] > 1
        mean_tag, low_tag, high_tag = _band(section, name)
        interval = stats.interval(curve.y[setting].numpy())
        for x, mean, low, high, _ in zip(curve.x.tolist(), *(part.tolist() for part in interval), strict=True):
            if not math.isfinite(mean):
                continue
            values = {mean_tag: mean}
            if banded:  # a band needs its edges at every point, so it closes where only one seed has a value
                values |= {low_tag: low, high_tag: high} if math.isfinite(low) else {low_tag: mean, high_tag: mean}
            optimum = progress.optimum(setting, name, x)
            if optimum is not None and not described(name).lower_is_better:
                values[_optimum(section, name)] = optimum
            if name == progress.ranking:
                values[f"{LEARNING}/{section}/{name}"] = mean
            if name == progress.ranking and optimum is not None and name.startswith("greedy_"):
                values[f"{LEARNING}/{section}/gap_to_optimal_{name.removeprefix('greedy_')}"] = stats.gap(optimum, mean)
            yield x, values

    def _lay_out(self, progress: Progress) -> None:
        """A chart in Custom Scalars for each curve: its mean in its band. Another sets it beside its optimum."""
        shown = [name for name, curve in progress.curves.items() if curve.y.isfinite().any()]
        fresh = [name for name in shown if name not in self.charted]
        self.charted.update(fresh)
        for name in sorted(fresh, key=lambda name: (name != progress.ranking, described(name).group)):
            curve = progress.curves[name]
            section = self.section(curve.axis)
            band, charts = _band(section, name), self.charts.setdefault(section, {})
            if progress.optimum(0, name, int(curve.x[0])) is not None and not described(name).lower_is_better:
                charts[f"{name} and its {'target' if name == 'start_value' else 'optimum'}"] = [
                    band.line,
                    _optimum(section, name),
                ]
            if self.config.seeds > 1:
                charts[f"{name}, 95% interval"] = band
        if fresh:
            self.files[0].add([events.event(events.layout(self.charts))])

    def finals(self, result: Result) -> None:
        """The figures of the printed table, which are the columns of the HParams tab."""
        for setting, file in enumerate(self.files):
            values: dict[str, float] = {}
            for name, metric in result.metrics.items():
                mean, low, high, _ = stats.interval(metric[setting].numpy())
                values |= {f"result/{name}": mean, f"~ci_low/result/{name}": low, f"~ci_high/result/{name}": high}
                if name == result.headline:
                    optimum = result.optimal[setting].get(name, np.nan) if result.optimal else np.nan
                    ranked = {"": mean, "/95%_from": low, "/95%_to": high, "/optimal": optimum}
                    values |= {f"{RANK}/{name}{ending}": value for ending, value in ranked.items()}
            file.add([events.event(events.scalars(values))])


def _band(section: str, name: str) -> events.Band:
    return events.Band(*(f"{group}/{section}/{name}" for group in (described(name).group, "~ci_low", "~ci_high")))


def _optimum(section: str, name: str) -> str:
    return f"~optimal/{section}/{name}"
