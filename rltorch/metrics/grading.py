"""How good each run is: exactly where there is a model, and by greedy episodes where there is none."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from rltorch import exact
from rltorch.algos.learner import Estimate
from rltorch.config.schema import Config
from rltorch.envs.gym import live
from rltorch.envs.gym.instance import Instance
from rltorch.envs.problem import Problem
from rltorch.exact.mdp import MDP
from rltorch.exact.scores import Scorer
from rltorch.fuse import rng

Grades = dict[str, Tensor]  # each [runs]


class Grader(Protocol):
    def affordable(self, steps: int) -> int:
        """How many times a run of this length can be graded, at a small share of its own cost."""

    def grade(self, setting: int, seeds: slice, estimate: Estimate, visited: Tensor) -> Grades: ...


class ExactGrader:
    def __init__(self, config: Config, mdp: MDP, optima: list[exact.Solution], policies: Tensor | None) -> None:
        self.mdp, self.optima, self.scorer = mdp, optima, Scorer(mdp, config.horizon or 1)
        self.evaluates = config.algo.name == "mc_eval"
        self.rows = torch.arange(mdp.n_states) if mdp.seen_as is None else mdp.seen_as
        self.starts = mdp.start.nonzero()[:, 0]
        everywhere = self.evaluates and config.algo.starts == "all"
        states = (mdp.acts if everywhere else exact.reachable(mdp)) & (self.rows == torch.arange(mdp.n_states))

        # What the estimates should come to, and the entries that count. Only gamma tells settings apart here.
        self.truths: dict[float, tuple[Tensor, Tensor]] = {}
        values, targets = {}, {}
        for gamma, (k, optimum) in {optimum.gamma: (k, optimum) for k, optimum in enumerate(optima)}.items():
            if self.evaluates:
                truth = exact.evaluate(mdp, exact.random_policy(mdp) if policies is None else policies[k], gamma)
                values[gamma], counted = truth, states
            else:
                values[gamma], truth, counted = optimum.v, optimum.q, states[:, None] & mdp.legal
            entries = (counted & truth.isfinite()).flatten().nonzero()[:, 0]
            self.truths[gamma] = entries, truth.flatten()[entries].float()
            targets[gamma] = self._targets(optimum, values[gamma])
        self.true_v = [values[optimum.gamma] for optimum in optima]
        self.targets = [targets[optimum.gamma] for optimum in optima]

    def affordable(self, steps: int) -> int:
        return max(400_000, steps // 40) // self.scorer.cost

    def grade(self, setting: int, seeds: slice, estimate: Estimate, visited: Tensor) -> Grades:
        gamma = self.optima[setting].gamma
        entries, truth = self.truths[gamma]
        grades = {"start_value": row_sums(estimate.v[:, self.rows[self.starts]] * self.mdp.start[self.starts])}
        if self.evaluates:
            known = visited[:, entries]
            squares = torch.where(known, estimate.v[:, entries] - truth, 0).double().square()
            return grades | {"v_error": (row_sums(squares) / known.sum(1)).sqrt()}
        squares = (torch.from_numpy(estimate.q.flatten(1).numpy().take(entries, 1)) - truth).double().square_()
        return (
            self.policy_grades(estimate.actions, gamma)
            | grades
            | {"q_error": (row_sums(squares) / len(entries)).sqrt()}
        )

    def policy_grades(self, actions: Tensor, gamma: float) -> Grades:
        value, total, endless, _ = map(torch.from_numpy, self.scorer(actions, gamma))
        grades = {"greedy_return": total, "greedy_value": torch.where(value.isfinite(), value, total)}
        if self.mdp.terminated.any():
            return grades | {"never_finishes": endless.double()}
        return grades | {"greedy_reward_per_step": total / self.scorer.horizon}

    def _targets(self, optimum: exact.Solution, true_v: Tensor) -> dict[str, float]:
        """What the optimal policy gets, and what the estimate at the start should come to."""
        best = {name: grade.item() for name, grade in self.policy_grades(optimum.policy[None], optimum.gamma).items()}
        best = {"value": optimum.value} | best | {"greedy_value": optimum.value}
        return best | {"start_value": self.mdp.at_start(true_v).item()}


def row_sums(x: Tensor) -> Tensor:
    """In float64, by NumPy, whose rounding does not depend on the other rows."""
    return torch.from_numpy(x.cpu().double().contiguous().numpy().sum(-1))


class LiveGrader:
    """Plays in an environment of its own, with seeds that training never uses."""

    def __init__(self, config: Config, problem: Problem) -> None:
        assert problem.make is not None
        self.config, self.env = config, Instance(problem.make(), problem, config.horizon)

    def affordable(self, steps: int) -> int:
        return steps // (10 * self.config.eval_episodes * min(self.config.horizon or 1, 100))

    def grade(self, setting: int, seeds: slice, estimate: Estimate, visited: Tensor) -> Grades:
        runs = self.config.first_run + torch.arange(self.config.seeds)[seeds]
        stream = rng.Stream.of(rng.identity(self.config.seed, runs, torch.tensor(-1)))
        gamma, each = self.config.settings()[setting]["gamma"], live.seeds(stream.at(torch.zeros_like(stream.start)))
        rows = [
            self._play(q.numpy(), v.numpy(), gamma, seed)
            for q, v, seed in zip(estimate.q, estimate.v, each, strict=True)
        ]
        return {name: torch.tensor([row[name] for row in rows], dtype=torch.float64) for name in rows[0]}

    def _play(self, q: np.ndarray, v: np.ndarray, gamma: float, seed: int) -> dict[str, float]:
        episodes, best = self.config.eval_episodes, q.argmax(1)
        total = value = believed = 0.0
        steps = finished = 0
        for episode in range(episodes):
            state, mask = self.env.reset(None if episode else seed)
            discount, over = 1.0, self.config.algo.name == "mc_eval"
            believed += float(v[state] if mask is None or over else q[state, mask].max())
            while not over:
                action = best[state] if mask is None else np.where(mask, q[state], -math.inf).argmax()
                state, mask, reward, terminated, truncated = self.env.step(int(action))
                total, value, discount = total + reward, value + discount * reward, discount * gamma
                steps, finished, over = steps + 1, finished + terminated, terminated or truncated
        grades = {"start_value": believed / episodes}
        if not steps:
            return grades
        returns = {
            "greedy_return": total / episodes,
            "greedy_value": value / episodes,
            "greedy_reward_per_step": total / steps,
        }
        return returns | {"never_finishes": float(not finished)} | grades
