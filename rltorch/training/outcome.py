"""Turning a finished learner, or an exact solution, into a `Result`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rltorch import exact
from rltorch.algos.learner import Estimate
from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.metrics.grading import ExactGrader, Grader
from rltorch.results.result import Result
from rltorch.training.monitor import SPEED, Monitor

ON_POLICY = ("sarsa", "expected_sarsa", "mc_control")


def _about(config: Config, problem: Problem, grader: Grader) -> dict[str, Any]:
    """The fields that do not depend on what was learned."""
    everywhere, numbers = (
        torch.ones(problem.observations.size, dtype=torch.bool),
        config.first_run + torch.arange(config.seeds),
    )
    about = {
        "settings": config.settings(),
        "runs": torch.stack([torch.full_like(numbers, config.seed), numbers], 1),
        "acts": problem.mdp.acts if problem.mdp else everywhere,
        "unreachable": exact.unreachable(problem.mdp) if problem.mdp else ~everywhere,
        "observation_space": problem.observations,
        "action_space": problem.actions,
        "layout": problem.layout,
        "label": config.title(),
        "environment": problem.identity,
        "config": config.plain(),
    }
    if isinstance(grader, ExactGrader):
        about["optimal"], about["true_v"] = grader.targets, torch.stack(grader.true_v)
        about["optimal_actions"] = torch.stack([optimum.policy.int() for optimum in grader.optima])
    return about


def of_solver(config: Config, problem: Problem, grader: ExactGrader, seconds: float) -> Result:
    q, v, actions = (
        torch.stack([getattr(optimum, name) for optimum in grader.optima])[:, None] for name in ("q", "v", "policy")
    )
    rows = [
        {k: x for k, x in target.items() if k != "value"} | {"iterations": best.iterations}
        for target, best in zip(grader.targets, grader.optima, strict=True)
    ]
    metrics = {name: torch.tensor([[row[name]] for row in rows], dtype=torch.float64) for name in rows[0]}
    visited = grader.mdp.acts.expand(v.shape).clone()
    result = Result(
        q,
        v.masked_fill(~visited, 0),
        actions.int(),
        visited,
        metrics,
        legal=grader.mdp.legal,
        train_seconds=seconds,
        **_about(config, problem, grader),
    )
    return replace(result, notes=_notes(result, rewarded=True))


def of_learner(problem: Problem, monitor: Monitor, finished: bool = True, **facts: Any) -> Result:
    config, learner = monitor.config, monitor.learner
    shape, (states, actions) = (monitor.settings, config.seeds), monitor.legal.shape
    about = _about(config, problem, monitor.grader)
    q, v = torch.empty(learner.runs, states, actions), torch.empty(learner.runs, states)
    policy, visited = torch.empty_like(v, dtype=torch.int32), torch.empty_like(v, dtype=torch.bool)

    def keep(runs: slice, estimate: Estimate, seen: Tensor) -> None:
        torch.add(estimate.q, 0.0, out=q[runs])  # which turns -0.0 into 0.0
        v[runs], policy[runs], visited[runs] = estimate.v + 0.0, estimate.actions, seen

    grades = monitor.final_grades(keep) if finished else monitor.grade(config.seeds, keep, graded=False)
    v.masked_fill_(~about["acts"], 0)
    if config.algo.name in ("mc_eval", "mc_gpi"):
        v.masked_fill_(about["acts"] & ~visited, torch.nan)

    metrics = grades | learner.metrics() | monitor.online_metrics()
    records = monitor.episode_records()
    returns, lengths = (x.cpu().contiguous() for x in records) if records else (None, None)
    result = Result(
        q=q.unflatten(0, shape),
        v=v.unflatten(0, shape),
        actions=policy.unflatten(0, shape),
        visited=visited.unflatten(0, shape),
        metrics={name: x.double().view(shape) for name, x in metrics.items()},
        legal=monitor.legal,
        episode_return=returns,
        episode_length=lengths,
        step_curves={name: curve for name, curve in monitor.step_curves().items() if name != SPEED},
        history=learner.history(),
        steps=int(metrics["steps"].sum()),
        device=str(learner.device),
        finished=finished,
        **about,
        **facts,
    )
    return replace(result, notes=_notes(result, monitor.rewarded))


def _notes(result: Result, rewarded: bool) -> list[str]:
    """What a reader of the figures should not miss."""
    notes, metrics, runs, algo = [], result.metrics, result.v[..., 0].numel(), result.config["algo.name"]
    if not rewarded:
        notes.append(
            "No run ever saw a reward, so nothing was learned. Explore more, train longer, or check the environment."
        )
    if "policy_stable" in metrics:
        stable = int(metrics["policy_stable"].sum())
        notes.append(
            f"The policy stopped changing in {stable:,} of {runs:,} runs, and the budget ended in {runs - stable:,}, "
            f"after {metrics['rounds'].mean():.1f} rounds on average."
        )
    if result.unreachable.any():
        cells = result.unreachable.nonzero()[:, 0].tolist()
        names = ", ".join(map(result.observation_space.label, cells[:5])) + ", ..." * (len(cells) > 5)
        notes.append(f"A goal is unreachable from {len(cells):,} states: {names}.")
    if unknown := int((result.v.isnan() & ~result.unreachable).any(1).any(0).sum()):
        notes.append(f"{unknown:,} states were never visited in some run. Their values there are unknown (NaN).")
    if (
        algo == "mc_eval"
        and result.true_v is not None
        and (endless := int((~result.true_v.isfinite() & ~result.unreachable).any(0).sum()))
    ):
        notes.append(
            f"From {endless:,} states the policy may never finish, so their true values are not finite. "
            "v_error leaves them out."
        )
    if algo == "mc_eval":
        longest, gamma = result.config["algo.max_length"], max(setting["gamma"] for setting in result.settings)
        if gamma**longest > 0.01 and metrics["episode_length"].nanmedian() > longest / 2:
            notes.append(
                f"Many episodes were cut at {longest:,} steps, which pulls the values toward q_init. "
                "Raise algo.max_length and any time limit, or use lr=polynomial."
            )
    horizon = result.config["horizon"]
    if {"greedy_return", "episode_length"} <= metrics.keys() and metrics["episode_length"].nanmedian() > horizon:
        notes.append(
            f"Episodes lasted about {metrics['episode_length'].nanmedian():,.0f} steps, and greedy ones are graded "
            f"over the first {horizon:,}. Raise horizon to grade them whole."
        )
    if algo in ON_POLICY and result.optimal:
        notes.append(
            f"{algo} estimates the value of its exploring policy, "
            "so start_value is rightly below the optimum while it explores."
        )
    if result.config.get("algo.visit") == "last":
        notes.append("Last-visit averages are biased: they estimate neither the policy's value nor the optimum.")
    return notes
