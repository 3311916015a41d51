"""Which method, at which setting, and how sure?"""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rltorch.config import paths
from rltorch.errors import UserError
from rltorch.report import figures, pooling, stats, tables
from rltorch.report.pooling import Entry
from rltorch.report.stats import Interval
from rltorch.results import storage
from rltorch.results.result import LOWER_IS_BETTER, Result, load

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
        drawn = self.entries if len(self.entries) <= len(figures.COLOURS) else [winner.entry for winner in self.winners]
        curve = self.metric if self.metric in drawn[0].result.curves else "online_return"
        if any(curve in entry.result.curves for entry in drawn):
            figures.save(folder / "curves", [figures.Curves(curve, drawn)])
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

    `metric` defaults to `online_return` under a budget of episodes, and otherwise to the headline grade.
    """
    if out is not None:
        paths.check_unused(Path(out))
    comparison = of_results(_gather(sources), metric)
    if out is not None:
        comparison.write(Path(out))
    return comparison


def compare_each_environment(folder: Path) -> str:
    """Write a comparison for each environment in a sweep."""
    groups = by_environment(_gather((folder,)))
    texts = []
    for name, results in groups.items():
        comparison = of_results(results)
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


def _gather(sources: Any) -> list[Result]:
    results = []
    for source in sources:
        if isinstance(source, Result):
            results.append(source)
        elif isinstance(source, list | tuple):
            results += _gather(source)
        else:
            inner = (
                []
                if Path(source, "config.yaml").exists()
                else [path.parent for path in Path(source).glob("*/config.yaml")]
            )
            results += [
                load(folder) for folder in sorted(inner, key=lambda f: (len(f.name.split("_")[0]), f.name)) or [source]
            ]
    return results


def of_results(results: list[Result], metric: str | None = None) -> Comparison:
    if not results:
        raise UserError("There is nothing to compare. Write: rltorch compare FOLDER...")
    for result in results:
        if not result.finished:
            raise UserError(f"{result.folder or result.label} did not finish. Continue it with resume=FOLDER.")
    entries, repeats = pooling.pool(results)
    online = all(result.episode_return is not None and "greedy_return" in result.metrics for result in results)
    metric = metric or ("online_return" if online else results[0].headline)
    if not any(metric in result.metrics for result in results):
        raise UserError(f"metric={metric} is not in these results. Choose from {', '.join(results[0].metrics)}.")

    families = pooling.families(entries)
    every_run = np.unique(np.concatenate([entry.runs for entry in entries]))
    choosing = every_run[::2] if len(families) < len(entries) and len(every_run) > 1 else every_run[:0]
    winners = [_winner(family, metric, choosing) for family in families.values()]
    contenders = [winner.entry for winner in winners]
    if len(contenders) == 1:
        contenders += [entry for entry in entries if entry is not contenders[0]]
    pairs = (
        itertools.combinations(contenders, 2)
        if 1 < len(winners) <= ALL_PAIRS
        else [(contenders[0], other) for other in contenders[1:]]
    )
    notes = [f"{repeats:,} runs were given more than once. Each counts once."] * bool(repeats)
    notes += ["Some runs with the same keys and seeds came out differently. Each version has its own row."] * any(
        entry.config["version"] > 1 for entry in entries
    )
    notes += ["One seed gives no interval, and cannot both choose a setting and score it."] * any(
        len(entry.runs) == 1 and not entry.exact for entry in entries
    )
    return Comparison(metric, entries, winners, [_difference(a, b, metric, choosing) for a, b in pairs], notes)


def _winner(family: list[Entry], metric: str, choosing: np.ndarray) -> Winner:
    if len(family) == 1:
        return Winner(family[0], stats.interval(family[0].metric(metric)), 0)
    masks = [np.isin(entry.runs, choosing) | (not len(choosing)) for entry in family]
    means = np.array(
        [stats.interval(entry.metric(metric)[mask]).mean for entry, mask in zip(family, masks, strict=True)]
    )
    best = int(np.nan_to_num(-means if metric in LOWER_IS_BETTER else means, nan=-np.inf).argmax())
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
