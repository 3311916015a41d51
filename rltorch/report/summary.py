"""A result in brief: `summary.json`, the final table, and the rows of the CSV files."""

import math
from collections.abc import Iterator
from typing import Any

from rltorch.metrics.catalog import described
from rltorch.report import stats, tables
from rltorch.results import storage
from rltorch.results.result import Result

MAX_ROWS = 30


def _strict(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def summary(result: Result) -> dict[str, Any]:
    optimal = [{name: _strict(value) for name, value in targets.items()} for targets in result.optimal]
    settings = []
    for k, params in enumerate(result.settings):
        metrics = {}
        for name, values in result.metrics.items():
            mean, low, high, n = stats.interval(values[k].numpy())
            if n:
                figures = {
                    "mean": mean,
                    "ci_low": low,
                    "ci_high": high,
                    "median": stats.percentiles(values[k].numpy())[1],
                }
                metrics[name] = {key: _strict(figure) for key, figure in figures.items()} | {"n": int(n)}
        settings.append({"params": params, "metrics": metrics, "optimal": optimal[k] if optimal else None})
    setting, seed = result.best()
    return {
        "format": storage.FORMAT,
        **{
            name: getattr(result, name)
            for name in ("label", "finished", "steps", "train_seconds", "backend", "device", "notes")
        },
        "optimal": optimal[0] if optimal else None,
        "best_run": {"setting": setting, "seed": seed, "run": int(result.runs[seed, 1]), "by": result.headline},
        "settings": settings,
    }


def table(result: Result) -> str:
    names = [
        name
        for name in dict.fromkeys((result.headline, *(name for name in result.metrics if described(name).in_summary)))
        if name in result.metrics and not result.metrics[name].isnan().all()
    ]
    rows: list[list[Any]]
    if len(result.settings) == 1:
        optimal = result.optimal[0] if result.optimal else {}
        rows = [
            [
                "",
                "mean [95% interval]",
                "median",
                "exact" if result.estimates == "policy" else "optimal" if optimal else "",
            ]
        ]
        for name in names:
            values = result.metrics[name][0].numpy()
            rows.append([name, stats.interval(values), stats.percentiles(values)[1], optimal.get(name, "")])
    else:
        names = [name for name in names if name in (result.headline, "never_finishes", "online_return")]
        rows = [["mean [95% interval]", *names]]
        rows += [
            [result.setting_label(k), *(stats.interval(result.metrics[n][k].numpy()) for n in names)]
            for k in range(len(result.settings))[:MAX_ROWS]
        ]
    lines = [
        tables.text(rows),
        *[f"... and {len(result.settings) - MAX_ROWS:,} more settings"] * (len(result.settings) > MAX_ROWS),
        *result.notes,
    ]
    if result.steps:
        speed = result.steps / max(result.train_seconds, 1e-9) / 1e6
        lines.append(
            f"{result.steps:,} steps in {result.train_seconds:.2f} s: "
            f"{speed:.3g} million a second, {result.backend} on {result.device}."
        )
    return "\n".join(lines)


def curve_rows(result: Result) -> Iterator[list[Any]]:
    yield ["setting", "label", "metric", "axis", "x", "mean", "ci_low", "ci_high", "n"]
    curves = result.curves
    for k in range(len(result.settings)):
        label = result.setting_label(k)
        for name, curve in curves.items():
            for x, *figures, n in zip(
                curve.x.tolist(), *(part.tolist() for part in stats.interval(curve.y[k].numpy())), strict=True
            ):
                if n:
                    yield [k, label, name, curve.axis, x, *figures, n]


def policy_rows(result: Result) -> Iterator[list[Any]]:
    yield ["observation", "action", "value", "visited", "status"]
    run, names = result.best(), [*map(result.action_space.label, range(result.action_space.size)), ""]
    columns = (result.actions[run], result.v[run], result.visited[run], result.acts, result.unreachable)
    for state, (action, value, visited, acts, unreachable) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        status = "unreachable" if unreachable else "known" if visited else "unknown" if acts else "no decision"
        shown = value if math.isfinite(value) and status != "unknown" else ""
        yield [
            result.observation_space.label(state),
            names[action] if acts else "",
            shown,
            str(visited).lower(),
            status,
        ]
