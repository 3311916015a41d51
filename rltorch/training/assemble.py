"""Putting together the learner and the loop that a config asks for."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from rltorch import exact, fuse
from rltorch.algos import custom, gpi, monte_carlo, td
from rltorch.algos.learner import Learner
from rltorch.algos.targets import TARGETS
from rltorch.config.schema import Config
from rltorch.envs.base import BatchEnv
from rltorch.envs.finite.table_env import TableEnv
from rltorch.envs.gym.live import LiveEnv
from rltorch.envs.problem import Problem
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP
from rltorch.results.result import load


def fixed_policies(config: Config, problem: Problem, optima: list[exact.Solution]) -> Tensor | None:
    """[settings, states]: the actions that `mc_eval` follows, unless it plays at random."""
    if config.algo.policy in (None, "random"):
        return None
    if config.algo.policy == "optimal":
        actions = torch.stack([optimum.policy for optimum in optima])
    else:
        if not Path(config.algo.policy).exists():
            raise UserError(
                f"algo.policy={config.algo.policy} is not valid: it must be random, optimal or a run folder."
            )
        earlier = load(config.algo.policy)
        if earlier.environment != problem.identity:
            raise UserError(
                f"algo.policy={config.algo.policy} was learned on another environment. Give this run the same env keys."
            )
        actions = earlier.actions[earlier.best()].expand(len(config.settings()), -1)
    seen_as = problem.mdp.seen_as if problem.mdp else None
    return actions if seen_as is None else actions[:, seen_as]


def learner(config: Config, problem: Problem, device: torch.device, policies: Tensor | None = None) -> Learner:
    algo, mdp, limit = config.algo, problem.mdp, config.algo.max_length or problem.time_limit
    env: BatchEnv
    if mdp is None:
        env = LiveEnv(problem, len(config.settings()) * config.seeds * config.num_envs, limit, device)
    else:
        env = TableEnv(mdp, limit, device, start=everywhere(mdp) if algo.starts == "all" else None)
    if algo.name == "mc_control":
        return monte_carlo.Control(config, env, device)
    if algo.name == "mc_gpi" and mdp:
        return gpi.PolicyIteration(config, env, device, mdp)
    if algo.name == "mc_eval":
        return monte_carlo.Evaluation(
            config, env, device, mdp, None if policies is None else policies.repeat_interleave(config.seeds, 0)
        )
    return td.TemporalDifference(config, env, device, TARGETS.get(algo.name) or custom.load(algo.bootstrap))


def everywhere(mdp: MDP) -> Tensor:
    """Equal probabilities for all the states that it makes sense to start in."""
    states = mdp.acts & (~exact.unreachable(mdp) | exact.reachable(mdp))
    return states.double() / states.sum()


def loop(learner: Learner, threads: int, say: Callable[[str], None]) -> fuse.Loop:
    """The fastest way to run the learner's step that the config allows."""
    config, live = learner.config, isinstance(learner.env, LiveEnv)
    inner: fuse.Loop = fuse.EagerLoop(learner.step, learner.copies)
    if config.backend != "eager":
        try:
            if live and learner.device.type != "cpu":
                raise fuse.Unsupported("a live environment away from the CPU")
            # A built-in rule's NaN always reaches the error tally. A custom one could hide it in a maximum.
            inner = fuse.fused_loop(
                learner.step,
                learner.copies,
                config.num_envs,
                1 if live else threads,
                nan_aware=config.algo.name == "custom",
            )
        except fuse.Unsupported as reason:
            if config.backend == "fused":
                raise UserError(f"backend=fused cannot run this job, because of {reason}. Use backend=auto.") from None
            say(f"Running eagerly, which is much slower, because of {reason}.")
    return LiveLoop(inner, learner) if live else inner


class LiveLoop:
    """Steps the real environments before each tick of the learner."""

    def __init__(self, inner: fuse.Loop, learner: Learner) -> None:
        self.inner, self.learner, self.backend, self.keep = inner, learner, inner.backend, inner.keep
        # NumPy views of the same memory answer in a tenth of the time.
        self.copies = tree_map(Tensor.numpy, learner.copies) if learner.device.type == "cpu" else learner.copies

    def advance(self, steps: int) -> None:
        env, playing, c = self.learner.env, self.learner.playing, self.copies
        assert isinstance(env, LiveEnv)
        for _ in range(steps):
            env.play(playing(c).tolist(), c.action.tolist())
            self.inner.advance(1)
