"""Which method, at which setting, and how sure?"""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rltorch.config import paths, stored
from rltorch.config.overrides import printable
from rltorch.errors import UserError
from rltorch.report import figures, notebook, palette, pooling, stats, tables
from rltorch.report.pooling import Entry
from rltorch.report.stats import Interval
from rltorch.results import storage
from rltorch.results.result import Result, load

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Source = str | os.PathLike[str] | Result
ALL_PAIRS = 6  # with more contenders, each is compared with the first alone


class Winner(NamedTuple):
    """A family's best setting. If there was a choice, `score` comes from seeds that had no part in it."""

    entry: Entry
    score: Interval
    chosen_on: int  # seeds


class Difference(NamedTuple):
    a: str
    b: str
    interval: Interval  # of a minus b
    paired: bool


@dataclass(frozen=True, repr=False)
class Comparison:
    metric: str
    entries: list[Entry]
    winners: list[Winner]
    differences: list[Difference]
    notes: list[str]

    def sections(self) -> dict[str, list[list[Any]]]:
        """Each table under its heading."""
        others = [
            name
            for name in dict.fromkeys((self.entries[0].result.headline, "never_finishes"))
            if name != self.metric and name in self.entries[0].result.metrics
        ]
        overview: list[list[Any]] = [["", "seeds", "mean [95% interval]", "5%", "50%", "95%", *others]]
        for entry in self.entries:
            values = entry.metric(self.metric)
            overview.append(
                [
                    entry.label,
                    len(values),
                    stats.interval(values),
                    *stats.percentiles(values),
                    *(stats.interval(entry.metric(name)).mean for name in others),
                ]
            )
        winners = [[w.entry.label, w.chosen_on, int(w.score.n), w.score] for w in self.winners if w.chosen_on]
        differences = [
            [d.a, d.b, d.interval, int(d.interval.n), "paired" if d.paired else "unpaired"] for d in self.differences
        ]
        sections: dict[str, list[list[Any]]] = {
            self.metric: overview,
            "Best settings, chosen on some seeds and scored on the others": [
                ["", "chosen on", "scored on", "mean [95% interval]"],
                *winners,
            ],
            "Differences" + ", on the scoring seeds" * bool(winners): [
                ["a", "b", "a - b [95% interval]", "seeds", ""],
                *differences,
            ],
        }
        return {heading: rows for heading, rows in sections.items() if len(rows) > 1}

    def __repr__(self) -> str:
        return "\n\n".join(
            [*(f"{heading}\n{tables.text(rows)}" for heading, rows in self.sections().items()), *self.notes]
        )

    def plot(self, metric: str | Sequence[str] | None = None, smooth: int = 1, **axes: Any) -> "Figure":
        """As `Result.plot`. Of many settings, only each method's best is drawn."""
        return self._view().plot(metric, smooth, **axes)

    def frame(self) -> "DataFrame":
        """The curves, with a row for each setting, metric, seed and point."""
        return self._view().frame()

    def _repr_html_(self) -> str:
        return self._view().html()

    def _view(self) -> notebook.View:
        drawn = self.entries if len(self.entries) <= len(palette.COLOURS) else [winner.entry for winner in self.winners]
        blocks: list[str | tables.Rows] = []
        for heading, rows in self.sections().items():
            blocks += [heading, rows]
        return notebook.View(self.entries, drawn, self.metric, [*blocks, *self.notes])

    def markdown(self) -> str:
        return (
            "\n\n".join(
                [
                    *(f"## {heading}\n\n{tables.markdown(rows)}" for heading, rows in self.sections().items()),
                    *map(tables.escape, self.notes),
                ]
            )
            + "\n"
        )

    def write_tables(self, folder: Path) -> None:
        with storage.writing(folder / "comparison.md", text=True) as file:
            file.write(self.markdown())
        keys = list(dict.fromkeys(key for entry in self.entries for key in entry.params))
        figures_of = ["mean", "ci_low", "ci_high", "n"]
        rows = [
            [
                entry.label,
                *(entry.params.get(key, "") for key in keys),
                name,
                *stats.interval(entry.metric(name)),
                *stats.percentiles(entry.metric(name)),
            ]
            for entry in self.entries
            for name in dict.fromkeys([self.metric, *entry.result.metrics])
        ]
        tables.write_csv(
            folder / "comparison.csv", [["label", *keys, "metric", *figures_of, "p5", "p50", "p95"], *rows]
        )
        winners = ([w.entry.label, self.metric, *w.score, w.chosen_on] for w in self.winners)
        tables.write_csv(folder / "best.csv", [["label", "metric", *figures_of, "chosen_on"], *winners])
        differences = ([d.a, d.b, self.metric, *d.interval, str(d.paired).lower()] for d in self.differences)
        tables.write_csv(folder / "differences.csv", [["a", "b", "metric", *figures_of, "paired"], *differences])

    def write(self, folder: Path) -> None:
        self.write_tables(folder)
        view = self._view()
        if curve := view.default_curve():
            figures.save(folder / "curves", [figures.Curves(curve, view.drawn)])
        keys = dict.fromkeys(
            key
            for family in pooling.families(self.entries).values()
            for key in pooling.varied([e.params for e in family])
        )
        if keys:
            figures.save(folder / "sensitivity", [figures.Sensitivity(self.metric, self.entries, key) for key in keys])


def compare(
    *sources: Source | list[Source], metric: str | None = None, out: str | os.PathLike[str] | None = None
) -> Comparison:
    """Compare results, run folders, or folders of them. With `out`, write tables and figures there.

    `metric` defaults to the jobs' own key, or else to `online_return` under a budget of episodes, and otherwise to
    the headline grade. A leading minus says that lower is better.
    """
    if out is not None:
        paths.check_unused(Path(out))
    results, unfinished = _gather(sources)
    comparison = _noting(of_results(results, metric), unfinished)
    if out is not None:
        comparison.write(Path(out))
    return comparison


def compare_each_environment(folder: Path) -> str:
    """Write a comparison for each environment in a sweep."""
    finished, unfinished = _gather((folder,))
    texts = []
    for name, results in by_environment(finished).items():
        try:
            comparison = _noting(of_results(results), unfinished)
        except UserError as error:  # the jobs themselves went well
            texts.append(f"{name}\nNot compared: {error}".strip())
            continue
        comparison.write(folder / name)
        texts.append(f"{name}\n{comparison}".strip())
    return "\n\n".join(texts)


def by_environment(results: list[Result]) -> dict[str, list[Result]]:
    """Under a name for a subfolder, which is empty if there is only one."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.environment, []).append(result)
    names = [
        paths.slug(f"compare_{k}_{g[0].config.get('env.id', g[0].config['env.name'])}")
        for k, g in enumerate(groups.values())
    ]
    return dict(zip(names if len(names) > 1 else [""], groups.values(), strict=True))


def _gather(sources: Any) -> tuple[list[Result], list[Path]]:
    """The results, and those jobs in a folder of jobs that have not finished."""
    results, unfinished = list[Result](), list[Path]()
    for source in sources:
        if isinstance(source, Result):
            results.append(source)
        elif isinstance(source, list | tuple):
            more, stopped = _gather(source)
            results += more
            unfinished += stopped
        elif jobs := paths.runs_in(Path(source).expanduser()):
            found = {job: finished_result(job) for job in jobs}
            if not any(found.values()):
                raise _not_finished(Path(source))
            results += [result for result in found.values() if result]
            unfinished += [job for job in jobs if not found[job]]
        elif Path(source, paths.RUN).expanduser().exists():
            if not (result := finished_result(Path(source).expanduser())):
                raise _not_finished(Path(source))
            results.append(result)
        else:
            results.append(load(source))
    return results, unfinished


def finished_result(folder: Path) -> Result | None:
    """A run folder's result, unless the run or its extension is still under way."""
    if not (folder / "result.pt").exists():
        return None
    result = load(folder)
    return result if result.finished and stored.has_budget_of(folder, result.config) else None


def _not_finished(folder: Path) -> UserError:
    return UserError(f"{folder} did not finish. Continue it with {printable('resume', folder)}")


def _noting(comparison: Comparison, unfinished: list[Path]) -> Comparison:
    if not unfinished:
        return comparison
    note = f"Left out, since they did not finish: {', '.join(job.name for job in unfinished)}."
    return replace(comparison, notes=[*comparison.notes, note])


def ranking_metric(results: list[Result], metric: str | None = None) -> str:
    """The metric by which these are ranked: one that all of them have."""
    asked = {metric} if metric else {result.config["metric"] for result in results if result.config.get("metric")}
    if len(asked) > 1:
        raise UserError(f"These were ranked by different metrics: {', '.join(sorted(asked))}. Choose with metric=NAME.")
    online = all(result.episode_return is not None and "greedy_return" in result.metrics for result in results)
    candidates = [*asked] or (["online_return"] if online else [result.headline for result in results])
    shared = [name for name in results[0].metrics if all(name in result.metrics for result in results)]
    for candidate in candidates:
        if candidate.removeprefix("-") in shared:
            return candidate
    name = candidates[0].removeprefix("-")
    lacking = next(result for result in results if name not in result.metrics)
    raise UserError(f"{lacking.folder or lacking.label} has no metric={name}. Choose from {', '.join(shared)}.")


def of_results(results: list[Result], metric: str | None = None) -> Comparison:
    if not results:
        raise UserError("There is nothing to compare. Write: rltorch compare FOLDER...")
    for result in results:
        if not result.finished:
            raise _not_finished(result.folder) if result.folder else UserError(f"{result.label} did not finish.")
    entries, repeats = pooling.pool(results)
    signed = ranking_metric(results, metric)
    metric = signed.removeprefix("-")
    lower = signed != metric or any(result.lower_is_better(metric) for result in results)

    families = pooling.families(entries)
    every_run = np.unique(np.concatenate([entry.runs for entry in entries]))
    choosing = every_run[::2] if len(families) < len(entries) and len(every_run) > 1 else every_run[:0]
    winners = [_winner(family, metric, lower, choosing) for family in families.values()]
    contenders = [winner.entry for winner in winners]
    if len(contenders) == 1:
        contenders += [entry for entry in entries if entry is not contenders[0]]
    pairs = (
        itertools.combinations(contenders, 2)
        if 1 < len(winners) <= ALL_PAIRS
        else [(contenders[0], other) for other in contenders[1:]]
    )
    notes = []
    if lost := sum(not entry.exact and np.isnan(entry.metric("steps")).all() for entry in entries):
        notes.append(f"The values diverged in {lost:,} of the settings, which have no metrics.")
    if repeats:
        notes.append(f"{repeats:,} runs were given more than once. Each counts once.")
    if any(len(entry.runs) == 1 and not entry.exact for entry in entries):
        notes.append("One seed gives no interval, and cannot both choose a setting and score it.")
    return Comparison(metric, entries, winners, [_difference(a, b, metric, choosing) for a, b in pairs], notes)


def _winner(family: list[Entry], metric: str, lower: bool, choosing: np.ndarray) -> Winner:
    if len(family) == 1:
        return Winner(family[0], stats.interval(family[0].metric(metric)), 0)
    masks = [np.isin(entry.runs, choosing) | (not len(choosing)) for entry in family]
    means = np.array(
        [stats.interval(entry.metric(metric)[mask]).mean for entry, mask in zip(family, masks, strict=True)]
    )
    best = int(np.nan_to_num(-means if lower else means, nan=-np.inf).argmax())
    return Winner(family[best], stats.interval(family[best].metric(metric)[~masks[best]]), int(masks[best].sum()))


def _difference(a: Entry, b: Entry, metric: str, choosing: np.ndarray) -> Difference:
    """Paired on the runs that both have, if those are half the smaller set. Else no shared run is used twice."""
    (runs_a, x), (runs_b, y) = (
        (e.runs[kept], e.metric(metric)[kept]) for e in (a, b) for kept in [~np.isin(e.runs, choosing) | e.exact]
    )
    if a.exact or b.exact:  # a solver's answer is a constant, and not a run
        return Difference(a.label, b.label, stats.interval(x - y), False)
    _, in_a, in_b = np.intersect1d(runs_a, runs_b, return_indices=True)
    if len(in_a) and 2 * len(in_a) >= min(len(x), len(y)):
        return Difference(a.label, b.label, stats.interval(x[in_a] - y[in_b]), True)
    return Difference(a.label, b.label, stats.welch(x, np.delete(y, in_b)), False)
