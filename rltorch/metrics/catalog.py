"""Every metric, described once: how it is computed, what is best, and how it is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rltorch.config import imports
from rltorch.errors import UserError
from rltorch.metrics.truth import Truth
from rltorch.metrics.views import Runs, Totals, row_sums


@dataclass(frozen=True)
class Metric:
    """It is computed from `of_runs`, from `of_totals`, or by adding up `of_choices` over the actions taken."""

    name: str
    title: str  # for an axis
    group: str = "grade"  # in TensorBoard
    lower_is_better: bool = False
    of_runs: Callable[[Runs], Any] | None = None  # [runs], or None where it does not apply
    best: Callable[[Truth], float | None] | None = None  # what no run can beat, or what it should come to
    of_totals: Callable[[Totals], Tensor] | None = None
    of_choices: Callable[[Truth], Tensor] | None = None  # [states, actions]. Only if `metrics` asks for it
    cumulative: bool = False  # whether the choices' amounts add up, and are not averaged
    in_summary: bool = True  # whether the printed table shows it


def _best_value(truth: Truth) -> float | None:
    return truth.optimum.value if truth.optimum and truth.estimates != "gain" else None


def _value_gap(run: Runs) -> Tensor | None:
    best = _best_value(run.truth) if run.truth else None
    return None if best is None or run.play.value is None else (best - run.play.value).clamp(min=0)


def _start_value(run: Runs) -> Tensor | None:
    if run.estimates in ("gain", "nothing"):
        return None
    if run.truth is None:
        return run.play.believed
    starts = run.truth.mdp.start.nonzero()[:, 0]
    return row_sums(run.v[:, run.truth.bounds.seen_as[starts]] * run.truth.mdp.start[starts])


def _true_start_value(truth: Truth) -> float | None:
    return None if truth.v is None else truth.mdp.at_start(truth.v).item()


def _rms_error(run: Runs, table: Tensor) -> Tensor | None:
    if run.truth is None or run.truth.cells is None:
        return None
    entries, true = run.truth.cells
    errors = torch.from_numpy(table.flatten(1).numpy().take(entries, 1)) - true
    return (row_sums(errors.double().square_()) / len(entries)).sqrt()


_METRICS = [
    Metric(
        "greedy_return",
        "return of the greedy policy",
        of_runs=lambda run: run.play.total,
        best=lambda truth: truth.bounds.best_return,
    ),
    Metric("greedy_value", "value of the greedy policy", of_runs=lambda run: run.play.value, best=_best_value),
    Metric(
        "greedy_reward_per_step",
        "reward per step of the greedy policy",
        of_runs=lambda run: run.play.per_step,
        best=lambda truth: truth.bounds.average.value,
        in_summary=False,
    ),
    Metric(
        "value_gap", "V* minus the greedy policy's value", lower_is_better=True, of_runs=_value_gap, best=lambda _: 0.0
    ),
    Metric("start_value", "estimated value at the start", of_runs=_start_value, best=_true_start_value),
    Metric(
        "q_error",
        "RMS error against Q*",
        lower_is_better=True,
        of_runs=lambda run: None if run.estimates == "policy" else _rms_error(run, run.q),
    ),
    Metric(
        "v_error",
        "RMS error against the exact V",
        lower_is_better=True,
        of_runs=lambda run: _rms_error(run, run.v) if run.estimates == "policy" else None,
    ),
    Metric(
        "never_finishes",
        "share of policies that circle",
        lower_is_better=True,
        of_runs=lambda run: run.play.stuck,
        best=lambda _: 0.0,
    ),
    Metric("online_return", "return per episode", "online", of_totals=lambda t: t.per_episode(t.finished_return)),
    Metric(
        "episode_length",
        "steps per episode",
        "online",
        lower_is_better=True,
        of_totals=lambda t: t.per_episode(t.finished_steps),
        in_summary=False,
    ),
    Metric("reward_per_step", "reward per step", "online", of_totals=lambda t: t.per_step(t.earned), in_summary=False),
    Metric(
        "regret",
        "cumulative regret",
        "online",
        lower_is_better=True,
        of_choices=lambda truth: truth.gaps("regret"),
        cumulative=True,
    ),
    Metric(
        "optimal_actions",
        "share of optimal actions",
        "online",
        of_choices=lambda truth: truth.gaps("optimal_actions") == 0,
    ),
    # The monitor and the solvers supply these.
    Metric("late_return", "return per episode in the last tenth", "online"),
    Metric("td_error", "mean size of an update's error", "training", lower_is_better=True),
    Metric("return_error", "mean size of a return's error", "training", lower_is_better=True),
    Metric("exploration", "exploration", "training"),
    Metric("steps_per_second", "steps per second", "training"),
    Metric("steps", "steps", "training", lower_is_better=True, in_summary=False),
    Metric("episodes", "episodes", "training", in_summary=False),
    Metric("rounds", "rounds", "training", lower_is_better=True, in_summary=False),
    Metric("iterations", "iterations", "training", lower_is_better=True),
]
CATALOG = {metric.name: metric for metric in _METRICS}


def described(name: str) -> Metric:
    """One of ours, or else what is assumed of a user's."""
    return CATALOG.get(name) or Metric(name, name.replace("_", " "))


def asked(sources: list[Any] | None) -> dict[str, Metric]:
    """Those of the `metrics` key: our names, and the user's functions or their names."""
    metrics: dict[str, Metric] = {}
    for source in sources or ():
        metric = CATALOG[source] if isinstance(source, str) and source in CATALOG else _users(source)
        if metric.name in metrics:
            raise UserError(f"Two metrics are named {metric.name}. Rename one.")
        metrics[metric.name] = metric
    return metrics


def _users(source: Any) -> Metric:
    function = source
    if isinstance(source, str):
        module, _, attribute = source.replace(":", ".").rpartition(".")
        if not module:
            ours = [metric.name for metric in _METRICS if metric.of_runs or metric.of_choices]
            raise UserError(f"metrics holds {source}. It must hold module.function, or some of {', '.join(ours)}.")
        function = imports.load(module, attribute, "metrics")
    name = imports.name_of(source).replace(":", ".").rpartition(".")[2].strip("<>")
    if name in CATALOG:
        raise UserError(f"rltorch has a metric named {name} already. Rename yours.")

    def of_runs(run: Runs) -> Tensor:
        value = function(run)
        shape = getattr(value, "shape", None)
        if shape != (len(run.q),):
            found = f"a {type(value).__name__}" if shape is None else f"shape {list(shape)}"
            raise UserError(f"The metric {name} returned {found} for {len(run.q)} runs. It must return shape [runs].")
        return torch.as_tensor(value)

    return Metric(name, name.replace("_", " "), of_runs=of_runs)
