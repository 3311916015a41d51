"""Gathering what a job learned, or an exact solution, into a `Result`; and what it has measured so far."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rltorch import exact
from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.metrics.grader import Grader
from rltorch.metrics.truth import Truth
from rltorch.metrics.views import Estimate
from rltorch.report.progress import Progress
from rltorch.results.result import Result
from rltorch.training import estimates, notes
from rltorch.training.monitor import SPEED, Monitor


def result(monitor: Monitor, problem: Problem, finished: bool, **facts: Any) -> Result:
    config, driver, grader = monitor.config, monitor.driver, monitor.grader
    problem = replace(problem, observations=problem.observations.trimmed())  # grading may meet more of them
    agent, shape, states = driver.blueprint.agent, (monitor.settings, config.seeds), problem.observations.used
    q, v = torch.empty(driver.runs, states, driver.env.n_actions), torch.empty(driver.runs, states)
    actions, visited = torch.empty_like(v, dtype=torch.int32), torch.empty_like(v, dtype=torch.bool)

    def keep(runs: slice, estimate: Estimate) -> None:
        torch.add(estimate.q[:, :states], 0.0, out=q[runs])  # which turns -0.0 into 0.0
        torch.add(estimate.v[:, :states], 0.0, out=v[runs])
        actions[runs] = estimate.actions[:, :states]
        visited[runs] = estimates.visited(driver, runs)[:, :states]

    plays = finished or grader.player is None  # a live environment may be what stopped the job
    grades = monitor.grading.grade(grader.metrics if plays else [], keep)
    if finished:
        monitor.end_curves(grades)
    about = _about(config, problem, grader, set(grades), driver.steps())
    v.masked_fill_(~about["acts"], 0)
    if not agent.has_action_values():
        v.masked_fill_(about["acts"] & ~visited, math.nan)

    metrics = grades | agent.final_metrics() | monitor.online_metrics()
    metrics = {name: x.cpu().double().reshape(shape).clone() for name, x in metrics.items()}
    steps = int(metrics["steps"].sum())
    for values in metrics.values():
        values[monitor.diverged] = math.nan
    records = monitor.episode_records()
    returns, lengths = (x.cpu().contiguous() for x in records) if records else (None, None)
    if returns is not None and monitor.diverged.any():
        returns = returns.masked_fill(monitor.diverged[:, None, None], math.nan)
    truth = grader.truth(0, 0, driver.steps())
    learned = Result(
        q=q.unflatten(0, shape),
        v=v.unflatten(0, shape),
        actions=actions.unflatten(0, shape),
        visited=visited.unflatten(0, shape),
        metrics=metrics,
        legal=(truth.mdp.legal if truth else monitor.grading.legal)[:states],
        tables={name: table.unflatten(0, shape) for name, table in _tables(monitor, q, states).items()},
        choosing=monitor.grading.grade(grader.metrics, choosing=True) if finished and grader.player else {},
        estimates=agent.estimates,
        episode_return=returns,
        episode_length=lengths,
        step_curves={name: curve for name, curve in monitor.sampled_curves().items() if name != SPEED},
        history=agent.history(),
        steps=steps,
        device=str(driver.device),
        finished=finished,
        **about,
        **facts,
    )
    return replace(learned, notes=[*notes.on_training(learned, monitor), *notes.on_problem(learned, grader)])


def _tables(monitor: Monitor, q: Tensor, states: int) -> dict[str, Tensor]:
    """The one that equals `q` shares its memory."""
    driver = monitor.driver
    plain, tables = estimates.plain_table(driver), {}
    for name, table in estimates.tables(driver, slice(None)).items() if plain is None or _has_more(monitor) else ():
        by_state = table.shape[1:2] == (driver.env.n_states,)
        if plain is None or name != plain.name:
            tables[name] = (table[:, :states] if by_state else table).clone()
    return tables if plain is None else {plain.name: q} | tables


def _has_more(monitor: Monitor) -> bool:
    return sum(table.per == "run" for table in monitor.driver.blueprint.own_tables) > 1


def progress(monitor: Monitor, problem: Problem, written: dict[str, int], drawn: int) -> Progress:
    """What has come since each curve's `written` x, and since the first `drawn` snapshots."""
    grader, curves, snapshots = monitor.grader, monitor.curves(after=written), monitor.snapshots[drawn:]
    # The optimum depends on the step only where the problem changes.
    variant_at = {x: grader.truth(0, 0, steps) for x, (_, steps) in monitor.moments.items()}
    a_step_of = {variant_at[x]: steps for x, (_, steps) in monitor.moments.items()}
    targets = {variant: grader.targets(set(curves), steps) for variant, steps in a_step_of.items()}
    return Progress(
        curves=curves,
        axis=monitor.axis,
        ranking=monitor.ranking([metric.name for metric in grader.metrics if metric.name in monitor.points]),
        times={x: when for x, (when, _) in monitor.moments.items()},
        optimal={x: targets[variant] for x, variant in variant_at.items()},
        snapshots=snapshots,
        outline=_outline(monitor, problem) if snapshots else None,
    )


def _outline(monitor: Monitor, problem: Problem) -> Result:
    """A result with nothing learned in it."""
    about = _about(monitor.config, problem, monitor.grader, set(), monitor.driver.steps())
    empty: dict[str, Any] = dict.fromkeys(("q", "v", "actions", "visited"), torch.empty(0))
    return Result(
        **empty, metrics={}, legal=monitor.grading.legal, estimates=monitor.grader.estimates, finished=False, **about
    )


def solution(config: Config, problem: Problem, grader: Grader, seconds: float) -> Result:
    """Of a solver, whose optima the grader holds."""
    truths = [grader.truth(k, 0, 0) for k in range(len(grader.settings))]
    optima = [truth.optimum for truth in truths if truth and truth.optimum]
    rows = problem.observations.size
    q, v, actions = (
        torch.stack([getattr(optimum, name)[:rows] for optimum in optima])[:, None] for name in ("q", "v", "policy")
    )
    graded = [
        grader.grade(grader.metrics, slice(k, k + 1), 0, Estimate(q[k], v[k], actions[k].int()), dict)
        for k in range(len(optima))
    ]
    names = [name for name in dict.fromkeys(name for grades in graded for name in grades) if name != "q_error"]
    metrics = {name: torch.stack([grades.get(name, torch.tensor([math.nan])) for grades in graded]) for name in names}
    metrics["iterations"] = torch.tensor([[getattr(optimum, "iterations", math.nan)] for optimum in optima])
    about = _about(config, problem, grader, set(names), 0)
    visited = about["acts"].expand(v.shape).clone()
    solved = Result(
        q=q,
        v=v,
        actions=actions.int(),
        visited=visited,
        metrics={name: x.double() for name, x in metrics.items()},
        legal=optima[0].mdp.legal[:rows],
        train_seconds=seconds,
        **about,
    )
    return replace(solved, notes=list(notes.on_problem(solved, grader)))


def _about(config: Config, problem: Problem, grader: Grader, grades: set[str], steps: int) -> dict[str, Any]:
    """The fields that do not depend on what was learned."""
    states, numbers = problem.observations.used, config.first_run + torch.arange(config.seeds)
    truths = [truth for k in range(len(grader.settings)) if (truth := grader.truth(k, 0, steps))]
    everywhere = torch.ones(states, dtype=torch.bool)
    one_model = truths and not grader.by_seed
    about = {
        "settings": grader.settings,
        "runs": torch.stack([torch.full_like(numbers, config.seed), numbers], 1),
        "acts": truths[0].mdp.acts[:states] if one_model else everywhere,
        "unreachable": exact.unreachable(truths[0].mdp)[:states] if one_model else ~everywhere,
        "observation_space": problem.observations.trimmed(),
        "action_space": problem.actions,
        "layout": None if grader.by_seed else problem.layout,  # one seed's map would mislead about the others'
        "label": config.title(),
        "environment": problem.identity,
        "config": config.plain(),
        "optimal": grader.targets(grades, steps),
    }
    values = [truth.v[:states] for truth in truths if truth.v is not None]
    if one_model and not problem.partial and len(values) == len(truths):
        about["true_v"] = torch.stack(values)
        about |= _optimal_policies(truths, states)
    return about


def _optimal_policies(truths: list[Truth], states: int) -> dict[str, Tensor]:
    policies = [truth.optimum.policy[:states].int() for truth in truths if truth.optimum]
    if len(policies) < len(truths):
        return {}
    ties = {truth: ((truth.gaps("ties") == 0) & truth.mdp.legal)[:states] for truth in set(truths)}
    return {"optimal_actions": torch.stack(policies), "optimal_ties": torch.stack([ties[truth] for truth in truths])}
