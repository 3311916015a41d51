"""Filling in the keys that depend on the environment, and refusing jobs that cannot fit."""

import math
from collections.abc import Iterator
from dataclasses import replace

import psutil
import torch

from rltorch import exact
from rltorch.algos import custom
from rltorch.algos.table import takes_small_steps
from rltorch.config.checks import MAX_STEPS
from rltorch.config.schema import SOLVERS, Config
from rltorch.envs.gym import probe
from rltorch.envs.problem import Problem
from rltorch.errors import UserError

STEPS, STEPS_A_COPY, FEW_STEPS_A_COPY = 1_000_000, 5_000, 1_000
LIVE_STEPS, LIVE_SECONDS = 3_200_000, 60e-6  # over all runs, for an environment whose step is this quick
EVALUATION_LENGTHS, LIFETIMES = (1_000, 100_000), 5  # a random walk outlasts five mean lengths once in 150
MONTE_CARLO = ("mc_eval", "mc_gpi", "mc_control")
GPU_COPIES = 4096  # with fewer, most of a GPU would stand idle


def resolve(config: Config, problem: Problem) -> Config:
    """The config with nothing left to choose. Resolving it again changes nothing."""
    algo, explore, mdp = config.algo, config.explore, problem.mdp
    needs_model = {
        f"algo={algo.name}": algo.name in ("mc_gpi", *SOLVERS),
        "algo.starts=all": algo.starts == "all",
        "algo.policy=optimal": algo.policy == "optimal",
    }
    if mdp is None and any(needs_model.values()):
        raise UserError(
            f"{max(needs_model, key=needs_model.__getitem__)} needs a model, and {problem.name} is stepped live: "
            f"{problem.why}."
        )
    if config.env.name == "gym":
        config = replace(config, eval_episodes=config.eval_episodes or 10)
    longest_route = int(exact.reachable(mdp).sum()) if mdp and mdp.deterministic else 0
    config = replace(config, horizon=config.horizon or problem.time_limit or max(1000, longest_route))
    if algo.name in SOLVERS:
        return config

    steps = None if config.episodes else config.steps or _default_steps(config, problem)
    if explore.decay == "linear":
        explore = replace(explore, until=explore.until or math.ceil(0.8 * (steps or config.episodes or 0)))
    if algo.name in MONTE_CARLO:
        starts = algo.starts if algo.starts != "auto" else "all" if mdp else "env"
        algo = replace(
            algo, fields=algo.fields | {"starts": starts, "max_length": _max_length(config, problem, longest_route)}
        )
    elif (
        config.episodes
        and mdp
        and not problem.time_limit
        and (exact.reachable(mdp) & (exact.unreachable(mdp) | ~mdp.terminated.any())).any()
    ):
        raise UserError(
            f"episodes= needs episodes that end, and in {problem.name} some never do. "
            "Use steps=, or set env.time_limit."
        )
    if algo.name == "custom":
        algo = replace(algo, checksum=custom.checksum(custom.load(algo.bootstrap), problem.actions.size, algo.params))
    if algo.name == "mc_gpi":
        shortest = max(min((steps or 0) // 10, 1000), algo.max_length * config.num_envs)
        algo = replace(
            algo, fields=algo.fields | {"round_steps": algo.round_steps or max((steps or 0) // 200, shortest)}
        )
    return replace(config, algo=algo, explore=explore, steps=steps)


def _max_length(config: Config, problem: Problem, longest_route: int) -> int:
    """An average of cut returns is slow to forget `q_init`, so evaluation lets nearly all its episodes end."""
    mdp, gamma, (least, most) = problem.mdp, max(config.gamma), EVALUATION_LENGTHS
    if mdp is None or config.algo.name != "mc_eval":
        return min(config.algo.max_length or least, problem.time_limit or MAX_STEPS)
    length = config.algo.max_length
    if length is None:
        needed = 0
        if least * (1 - gamma) < LIFETIMES:  # or else the discount leaves nothing of the rest
            walks = config.algo.policy == "random"
            needed = round(LIFETIMES * exact.random_walk_length(mdp, gamma)) if walks else longest_route
        length = min(max(needed, least), most)
    return min(length, config.env.time_limit or MAX_STEPS)


def _default_steps(config: Config, problem: Problem) -> int:
    if problem.mdp:
        return min(max(STEPS, STEPS_A_COPY * config.num_envs), MAX_STEPS)
    # Coarse tiers keep the default the same from one launch to the next.
    tier = max(0, math.ceil(math.log(probe.seconds_per_step(problem) / LIVE_SECONDS + 1e-9, 5)))
    return max(min(LIVE_STEPS // 5**tier // (config.seeds * len(config.settings())), STEPS), 10 * config.num_envs)


def advice(config: Config, problem: Problem) -> Iterator[str]:
    masked = problem.masked or (problem.mdp and not problem.mdp.legal[problem.mdp.acts].all())
    rule = config.algo.bootstrap
    if masked and rule and custom.heeds_illegal(custom.load(rule), problem.actions.size, config.algo.params):
        yield "Warning: algo.bootstrap seems to count illegal actions, whose q is -inf. Leave them out with nxt.legal."
    if config.steps and config.num_envs > 1 and config.steps < FEW_STEPS_A_COPY * config.num_envs:
        yield (
            f"Warning: each copy gets only {config.steps // config.num_envs:,} steps, "
            "and values spread one state a step. "
            f"Use steps={STEPS_A_COPY * config.num_envs} or fewer num_envs."
        )


def device_for(config: Config, problem: Problem) -> torch.device:
    if config.device == "auto":
        wide = problem.mdp and len(config.settings()) * config.seeds * (config.num_envs or 1) >= GPU_COPIES
        return (
            torch.device("cuda", torch.cuda.current_device())
            if wide and torch.cuda.is_available()
            else torch.device("cpu")
        )
    try:
        probe = torch.zeros(1, device=config.device)
        probe.item()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(
            f"device={config.device} is not available here. Use device=cpu, or a device that this PyTorch supports."
        ) from None
    return probe.device


def check_memory(config: Config, problem: Problem, device: torch.device) -> None:
    states, actions, algo = problem.observations.size, problem.actions.size, config.algo
    runs = len(config.settings()) * config.seeds
    columns = 1 if algo.name in ("mc_eval", "mc_gpi") else actions * (2 if algo.name == "double_q" else 1)
    ledger = 2 if takes_small_steps(config.lr) else any(config.q_init)
    tables = 1 + ledger + 2 * (config.num_envs > 1)
    a_copy = 60 + (2 * algo.max_length + states * columns if algo.name in MONTE_CARLO else 0)
    training = 4 * runs * (states * (columns * tables + 2) + config.num_envs * a_copy + 2 * (config.episodes or 0))
    result = (
        4 * runs * (states * (actions + 3) + (2 * config.episodes if config.episodes else 6 * config.log_points) + 50)
    )
    needs = [(training + result, psutil.virtual_memory().available, "memory")]
    if device.type == "cuda":
        needs = [(result, needs[0][1], "memory"), (training, torch.cuda.mem_get_info(device)[0], f"memory on {device}")]
    for needed, free, where in needs:
        if needed > free or runs * config.num_envs > MAX_STEPS:
            raise UserError(
                f"{runs:,} runs need about {needed / 1e9:,.1f} GB of {where}, and {free / 1e9:.1f} GB is free. "
                "Use fewer seeds, settings, num_envs or episodes, or split the job with -m seed=0,1,2."
            )
