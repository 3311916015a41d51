"""A result in brief, for a person: how near the optimum it is, its table, and what else to know."""

from typing import Any

from rltorch.config.schema import Config
from rltorch.metrics.catalog import described
from rltorch.report import stats, tables
from rltorch.report.progress import Progress
from rltorch.results.result import Result, setting_label

MAX_ROWS = 30
MEAN = "mean [95% interval]"


def table(result: Result) -> str:
    return "\n".join([*lead(result), tables.text(rows(result)), *remarks(result)])


def optimum(result: Result, setting: int) -> float | None:
    """What no policy can beat in the headline metric, if that grades a policy and there is a model."""
    if not result.optimal or not result.headline.startswith("greedy_"):
        return None
    return result.optimal[setting].get(result.headline)


def lead(result: Result) -> list[str]:
    """A line on how near the optimum the best setting is, where that is known."""
    best = result.ranked_settings()[0]
    if (target := optimum(result, best)) is None or not result.steps:
        return []
    scores = result.metrics[result.headline][best].numpy()
    gap = stats.gap(target, stats.interval(scores).mean)
    subject = f"The mean {result.headline}"
    if len(result.settings) > 1:
        subject += f" of the best setting, {result.setting_label(best)},"
    if gap == 0:
        return [f"{subject} is optimal."]
    return [f"{subject} is {tables.show(gap)} below the optimum of {tables.show(target)}."]


def rows(result: Result) -> tables.Rows:
    names = [name for name in dict.fromkeys([result.headline, *result.metrics]) if _is_shown(result, name)]
    return _row_for_each_metric(result, names) if len(result.settings) == 1 else _row_for_each_setting(result, names)


def _is_shown(result: Result, name: str) -> bool:
    values = result.metrics[name]
    if name == result.headline:
        return True
    if name in ("never_finishes", "value_gap"):  # nothing is amiss while they are 0
        return bool((values > 1e-9).any())
    return described(name).in_summary and not values.isnan().all()


def _row_for_each_metric(result: Result, names: list[str]) -> tables.Rows:
    optimal = result.optimal[0] if result.optimal else {}
    heading = "exact" if result.estimates == "policy" else "optimal"
    rows: list[list[Any]] = [["", MEAN, "median", heading if optimal else ""]]
    for name in names:
        values = result.metrics[name][0].numpy()
        rows.append([name, stats.interval(values), stats.percentiles(values)[1], optimal.get(name, "")])
    return rows


def _row_for_each_setting(result: Result, names: list[str]) -> tables.Rows:
    names = [name for name in names if name in (result.headline, "never_finishes", "online_return")]
    rows: list[list[Any]] = [[MEAN, *names]]
    for setting in sorted(result.ranked_settings()[:MAX_ROWS]):
        intervals = [stats.interval(result.metrics[name][setting].numpy()) for name in names]
        rows.append([result.setting_label(setting), *intervals])
    return rows


def remarks(result: Result) -> list[str]:
    lines = list(result.notes)
    if len(result.settings) > MAX_ROWS:
        lines.insert(0, f"... and {len(result.settings) - MAX_ROWS:,} more settings, none of them better")
    if result.steps:
        speed = result.steps / max(result.train_seconds, 1e-9) / 1e6
        lines.append(
            f"{result.steps:,} steps in {result.train_seconds:.2f} s: "
            f"{speed:.3g} million a second, {result.backend} on {result.device}."
        )
    return lines


def so_far(config: Config, progress: Progress) -> str:
    """The latest grades of a job that has no result yet."""
    assert progress.ranking is not None
    curve, values = progress.curves[progress.ranking], config.plain()
    x = int(curve.x[-1])
    rows: list[list[Any]] = [[MEAN, progress.ranking, "optimal" if progress.optimal.get(x) else ""]]
    for k, setting in enumerate(config.settings()[:MAX_ROWS]):
        target = progress.optimum(k, progress.ranking, x)
        interval = stats.interval(curve.y[k, :, -1].numpy())
        rows.append([setting_label(config.title(), values, setting), interval, "" if target is None else target])
    return f"Not finished. At {curve.axis} {x:,}:\n{tables.text(rows)}"
