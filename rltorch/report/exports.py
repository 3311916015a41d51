"""A result for other programs: `summary.json`, and the rows of the CSV files."""

import math
from collections.abc import Iterator
from typing import Any

from rltorch.report import stats
from rltorch.results import storage
from rltorch.results.result import Result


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
