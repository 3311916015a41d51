"""From a config and a problem to a trainer that is ready for its first step, or to an exact answer."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rltorch import exact
from rltorch.agents.parts import Task
from rltorch.agents.parts.arrays import Job
from rltorch.config import plugins
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv
from rltorch.envs.control.dynamics import TensorProblem
from rltorch.envs.control.tensor_env import TensorEnv
from rltorch.envs.finite.table_env import TableEnv
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.envs.variants import Family
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.metrics.catalog import CATALOG
from rltorch.metrics.grader import Grader
from rltorch.metrics.live_play import LivePlayer
from rltorch.metrics.tensor_play import TensorPlayer
from rltorch.metrics.truth import Truth
from rltorch.results.result import Result
from rltorch.training import collect, defaults, earlier, resources, trial
from rltorch.training.blueprint import Blueprint
from rltorch.training.driver import Driver
from rltorch.training.monitor import Monitor
from rltorch.training.trainer import Trainer

FEW_STEPS_A_COPY = 1_000


def trainer(config: Config, problem: Problem, threads: int) -> Trainer:
    if isinstance(problem, Family):
        problem = problem.for_runs(config.seed, range(config.first_run, config.first_run + config.seeds))
    config = defaults.resolve(config, problem)
    states, actions = problem.observations.size, problem.actions.size
    device = resources.device_for(config, defaults.is_live(problem))
    grader = _grader(config, problem)

    blueprint = Blueprint(config, _task(config, problem, grader))
    config, task = blueprint.config, blueprint.task
    for setting, policy in zip(grader.settings, [] if task.evaluated is None else task.evaluated, strict=False):
        for truth in grader.truths.get(setting["gamma"], ()):
            truth.policy = policy
    _check_episodes_end(config, problem, task)
    if _is_users(config):
        config = replace(config, algo=replace(config.algo, checksum=trial.checksum(config, states, actions)))
    job = Job(config, states, actions, device, earlier.first_values(config.init, problem))
    resources.check_memory(blueprint, job)

    env, legal = _stepper(problem, job, task, grader, threads)
    monitor = Monitor(Driver(blueprint, env, job, _amounts(grader, problem)), grader, legal, threads)
    _check_metrics(monitor)
    return Trainer(monitor, problem, threads)


def _stepper(problem: Problem, job: Job, task: Task, grader: Grader, threads: int) -> tuple[BatchEnv, Tensor]:
    """What steps the problem, and which actions are legal. Without a model, the grader gets a player to match."""
    if grader.variants:
        starts = [_everywhere(mdp) for mdp in grader.variants.mdps] if task.starts_anywhere else None
        return TableEnv(grader.variants, job.states, job.device, starts), grader.variants.mdps[0].legal
    if task.starts_anywhere:
        _model(problem, "algo.starts=all")
    limits = task.time_limit if isinstance(task.time_limit, list) else [task.time_limit or 0]
    if isinstance(problem, TensorProblem):
        tensors = TensorEnv(problem, job.runs, min(limits) or None, job.device)
        grader.player = TensorPlayer(job.config, problem, job.device, threads)
        return tensors, tensors.known_legal
    live = LiveEnv(problem, job.runs * job.config.num_envs, max(limits) or None, job.device)
    grader.player = LivePlayer(job.config, problem, live)
    return live, live.known_legal


def solved(config: Config, problem: Problem) -> tuple[Config, Result]:
    if isinstance(problem, Family):
        problem = problem.for_runs(0, range(1))
    config, began = defaults.resolve(config, problem), time.perf_counter()
    method = config.algo.name
    _model(problem, f"algo={method}")
    grader = Grader(config, problem, "gain" if method == "average_reward" else "optimum")
    for truth in grader.all_truths():
        truth.accept(_solution(method, truth, problem.time_limit))
    return config, collect.solution(config, problem, grader, time.perf_counter() - began)


def _solution(method: str, truth: Truth, time_limit: int | None) -> exact.Solution | exact.AverageSolution:
    if method == "average_reward":
        return truth.bounds.average
    if method == "backward_induction":
        return exact.backward_induction(truth.mdp, truth.bounds.horizon, truth.gamma)
    try:
        solution: exact.Solution = getattr(exact, method)(truth.mdp, truth.gamma)
    except exact.Unbounded:
        if time_limit is None:
            raise
        return exact.backward_induction(truth.mdp, time_limit, truth.gamma)
    return solution


def introduction(trainer: Trainer) -> str:
    config, problem, settings = trainer.config, trainer.problem, trainer.monitor.settings
    size = [f"{settings:,} settings"] if settings > 1 else []
    size += [f"{config.seeds:,} seeds", f"{config.steps:,} steps" if config.steps else f"{config.episodes:,} episodes"]
    how = "live" if trainer.live else "as tensors"
    return f"{config.title()} on {problem.name}, {' x '.join(size)}. Stepped {how}: {problem.why}."


def advice(trainer: Trainer) -> Iterator[str]:
    config = trainer.config
    for warning in (*trainer.problem.notes, *trainer.driver.blueprint.task.warnings):
        yield f"Warning: {warning}"
    if config.steps and config.num_envs > 1 and config.steps < FEW_STEPS_A_COPY * config.num_envs:
        yield (
            f"Warning: each copy gets only {config.steps // config.num_envs:,} steps, and values spread one state a "
            f"step. Use steps={defaults.STEPS_A_COPY * config.num_envs} or fewer num_envs."
        )


def _grader(config: Config, problem: Problem) -> Grader:
    grader = Grader(config, problem, config.algo.code.estimates)
    for truth in grader.all_truths():
        truth.solve()
        # Values may then grow for ever. Under a time limit, or in Gymnasium, the returns still mean something.
        if isinstance(truth.refusal, exact.Unbounded) and not problem.time_limit and config.env.name != "gym":
            raise truth.refusal
    return grader


def _task(config: Config, problem: Problem, grader: Grader) -> Task:
    mdps = grader.variants.mdps if grader.variants else []

    def require_model(use: str) -> MDP:
        if len(mdps) > 1:
            raise UserError(f"{use} needs one model for all runs and steps, and {problem.name} has several.")
        return _model(problem, use)

    return Task(
        states=problem.observations.size,
        actions=problem.actions.size,
        model=problem.mdp,
        masked=problem.masked or any(not mdp.legal[mdp.acts].all() for mdp in mdps),
        gammas=[setting["gamma"] for setting in grader.settings],
        steps=config.steps,
        num_envs=config.num_envs,
        limit_was_set=config.env.time_limit is not None,
        require_model=require_model,
        load_policy=partial(earlier.policy, problem=problem, grader=grader),
        time_limit=problem.time_limit,
        partial=problem.partial,
    )


def _model(problem: Problem, use: str) -> MDP:
    if problem.mdp is None:
        raise UserError(f"{use} needs a model, and {problem.name} has none: {problem.why}.")
    return problem.mdp


def _is_users(config: Config) -> bool:
    """Whether the agent is, or calls, code that can be edited between one launch and the next."""
    return config.algo.name not in plugins.built_in("algo") or config.algo.code.calls_users_code


def _check_episodes_end(config: Config, problem: Problem, task: Task) -> None:
    if (mdp := problem.mdp) is None or not config.episodes or task.time_limit:
        return
    if (exact.reachable(mdp) & (exact.unreachable(mdp) | ~mdp.terminated.any())).any():
        raise UserError(
            f"episodes= needs episodes that end, and in {problem.name} some never do. "
            "Use steps=, or set env.time_limit."
        )


def _everywhere(mdp: MDP) -> Tensor:
    """Equal probabilities for all the states that it makes sense to start in."""
    states = mdp.acts & (~exact.unreachable(mdp) | exact.reachable(mdp))
    return states.double() / states.sum()


def _amounts(grader: Grader, problem: Problem) -> dict[str, Tensor]:
    amounts = {}
    for name, metric in grader.asked.items():
        if metric.of_choices:
            _model(problem, f"The metric {name}")
            amounts[name] = torch.stack([torch.cat([*map(metric.of_choices, each)]) for each in grader.truths.values()])
    return amounts


def _check_metrics(monitor: Monitor) -> None:
    """Try a user's metrics now, so that a mistake does not wait for the end of training."""
    config, grader = monitor.config, monitor.grader
    chosen = (config.metric or "").removeprefix("-")
    own = monitor.driver.blueprint.agent.final_metrics()
    if chosen and chosen not in (*CATALOG, *grader.asked, *own):
        raise UserError(f"metric={chosen} is not a metric. Choose from {', '.join([*grader.asked, *own, *CATALOG])}.")
    if chosen in CATALOG and CATALOG[chosen].of_choices and chosen not in grader.asked:
        raise UserError(f"metric={chosen} is only measured on request. Add metrics=[{chosen}].")
    wanted = [metric for metric in grader.metrics if metric.name in (*grader.asked, chosen)]
    grades = monitor.grading.grade(wanted)
    if missing := [metric.name for metric in wanted if metric.name not in grades]:
        raise UserError(f"The metric {missing[0]} does not apply to algo={config.algo.name} on this environment.")
