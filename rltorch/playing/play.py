"""`rltorch play`: a run's policy on fresh episodes."""

import os
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rltorch import api, envs
from rltorch.config import checks, compose, overrides, schema
from rltorch.envs.base import BatchEnv
from rltorch.envs.control.dynamics import TensorProblem
from rltorch.envs.control.tensor_env import TensorEnv
from rltorch.envs.finite.table_env import TableEnv
from rltorch.envs.gym.instance import Instance, Mask, seeded_globals
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Numbered
from rltorch.envs.variants import Family, Variants
from rltorch.errors import UserError
from rltorch.playing import episodes as play_episodes
from rltorch.playing import film
from rltorch.report import stats, tables
from rltorch.results.result import Result
from rltorch.training import defaults, job

GIF = "play.gif"
CPU = torch.device("cpu")

Run = tuple[int, int]  # a setting and a seed


@dataclass(frozen=True, repr=False)
class Playback:
    title: str
    returns: np.ndarray  # [episodes]
    lengths: np.ndarray
    exact: float | None  # the expected return, where the run was graded against a model of this environment
    gif: Path | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def interval(self) -> stats.Interval:
        """The mean return, with its 95% interval."""
        return stats.interval(self.returns)

    def __repr__(self) -> str:
        exact = ["", ""] if self.exact is None else ["exact", self.exact]
        rows: tables.Rows = [
            ["", "mean [95% interval]", exact[0]],
            ["return", self.interval, exact[1]],
            ["episode_length", stats.interval(self.lengths), ""],
        ]
        return "\n".join([self.title, tables.text(rows), *self.notes, *([f"GIF: {self.gif}"] if self.gif else [])])


class Greedy:
    """A run's choices, by the number of the state."""

    def __init__(self, result: Result, run: Run) -> None:
        self.actions, self.q = result.actions[run].numpy(), result.q[run].nan_to_num().numpy()
        self.unknown: set[int] = set()  # observations that never occurred in training

    def __call__(self, states: np.ndarray, legal: Mask) -> np.ndarray:
        known = states < len(self.actions)
        self.unknown.update(states[~known].tolist())
        rows = np.where(known, states, 0)
        actions = np.where(known, self.actions[rows], 0)
        if legal is None:
            return actions
        best_legal = np.where(legal, self.q[rows] * known[:, None], -np.inf).argmax(1)
        return np.where(legal[np.arange(len(states)), actions], actions, best_legal)


def play(
    result: Result | str | os.PathLike[str],
    episodes: int = 100,
    seed: int = 0,
    setting: int | None = None,
    run: int | None = None,
    gif: str | os.PathLike[str] | bool = True,
    **keys: Any,
) -> Playback:
    """Play the best run's policy, or that of a `setting` and `run`, on fresh episodes drawn from `seed`.

    Where the environment renders, the first episode is written to `gif`: by default play.gif, if there is a run
    folder. `keys` change the environment, or give again one that the result only names.
    """
    result = result if isinstance(result, Result) else api.load(result)
    episodes, seed = whole("episodes", episodes, 1), whole("seed", seed, 0)
    chosen = chosen_run(result, setting, run)
    config, choose = _config(result, keys), Greedy(result, chosen)
    with job.isolated(config):
        problem = envs.load(config.env, config.seed)
        is_same = problem.identity == result.environment
        horizon = result.config["horizon"] if is_same else defaults.resolve(config, problem).horizon
        assert horizon is not None
        if real := _real(config, problem):
            _adopt_numbering(real, result)
            with seeded_globals(seed):
                returns, lengths = _real_episodes(real, choose, episodes, horizon, seed)
        else:
            _adopt_numbering(problem, result)
            returns, lengths = _batched_episodes(_stepper(problem, result, chosen), choose, episodes, horizon, seed)
        with seeded_globals(seed):
            path, notes = _film(real, choose, horizon, seed, gif, result.folder)

    if choose.unknown:
        notes.append(f"{len(choose.unknown):,} observations were new. The policy took the first legal action there.")
    if not is_same:
        notes.append("This is not quite the environment that the run was trained on.")
    graded = is_same and problem.mdp is not None and "greedy_return" in result.metrics
    exact = float(result.metrics["greedy_return"][chosen]) if graded else None
    title = f"{result.setting_label(chosen[0])}, run {chosen[1]}, on {problem.name}: {episodes:,} fresh episodes."
    return Playback(title, returns, lengths, exact, path, notes)


def whole(name: str, value: Any, least: int) -> int:
    try:
        return int(checks.whole(least)(value.item() if isinstance(value, np.generic) else value))
    except ValueError as error:
        raise UserError(f"{name}={value} is not valid: it must be {error}.") from None


def chosen_run(result: Result, setting: int | None, run: int | None) -> Run:
    """The best, unless one is named."""
    setting = None if setting is None else whole("setting", setting, 0)
    run = None if run is None else whole("run", run, 0)
    result.policy(setting, run)  # which refuses a run that does not exist, or has no policy
    return result.best(setting) if run is None else (setting or 0, run)


def _config(result: Result, keys: dict[str, Any]) -> schema.Config:
    """Of which only the environment and its seed matter."""
    for key in overrides.flatten(keys):
        if key.partition(".")[0] != "env":
            raise UserError(f"play has no key {key}. It takes episodes, seed, setting, run, gif and the env keys.")
    known = api.CONFIGS.get(id(result))
    if known and not keys:
        return known
    stored = overrides.flatten(overrides.nest(result.config))
    own = {key: value for key, value in stored.items() if key.partition(".")[0] == "env" or key == "seed"}
    if known:
        own |= {key: value for key, value in known.flat().items() if key in ("env.id", "env.mdp")}
    elif "env" not in keys and "env.id" not in keys and _was_an_object(own):
        raise UserError(
            f"This run's environment came from Python, as {own.get('env.id', 'an MDP')}. "
            "Give it again: env=my_file:Name, or rltorch.play(result, env=...)."
        )
    given = api.as_values((), keys)
    return compose.build(given, own).config


def _was_an_object(stored: overrides.Values) -> bool:
    """Objects are stored as module.Name, which is neither a Gymnasium id nor module:Name."""
    module, _, name = str(stored.get("env.id", "")).rpartition(".")
    return stored["env"] == "mdp" or bool(module and ":" not in module + name and "-" not in name)


def _real(config: schema.Config, problem: Problem) -> Problem | None:
    """A Gymnasium environment is played itself, even where a model or a twin stood in for it in training."""
    if problem.make:
        return problem
    if config.env.name != "gym" or isinstance(problem, TensorProblem | Family):
        return None
    return envs.load(replace(config.env, model="live"), config.seed)


def _adopt_numbering(problem: Problem, result: Result) -> None:
    ours, theirs = problem.observations, result.observation_space
    if isinstance(ours, Numbered) and ours.capacity and isinstance(theirs, Numbered):
        ours.restore(theirs.state())
    if (ours.used, problem.actions.size) != (theirs.size, result.action_space.size):
        raise UserError(
            f"The policy is for {theirs.size:,} states and {result.action_space.size} actions, and {problem.name} "
            f"has {ours.used:,} and {problem.actions.size}. Play it with the env keys that it was trained with."
        )


def _stepper(problem: Problem, result: Result, run: Run) -> BatchEnv:
    """With the model that this run had when it ended."""
    if isinstance(problem, TensorProblem):
        return TensorEnv(problem, 1, None, CPU)
    if isinstance(problem, Family):
        seed, number = result.runs[run[1]].tolist()
        problem = problem.for_runs(seed, range(number, number + 1))
    variants = Variants.of(problem)
    steps = int(result.metrics["steps"].nan_to_num().max()) if "steps" in result.metrics else 0
    return TableEnv(Variants([variants.mdps[variants.which(0, steps)]]), problem.observations.size, CPU)


def _batched_episodes(
    env: BatchEnv, choose: Greedy, episodes: int, horizon: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    returns, lengths = np.zeros(episodes), np.zeros(episodes, dtype=int)
    for rewards in play_episodes.batched(env, choose, episodes, horizon, seed):
        returns += rewards.nan_to_num().numpy()
        lengths += ~rewards.isnan().numpy()
    return returns, lengths


def _real_episodes(
    problem: Problem, choose: Greedy, episodes: int, horizon: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    assert problem.make is not None
    returns, lengths = np.zeros(episodes), np.zeros(episodes, dtype=int)
    with closing(problem.make()) as made:
        env = Instance(made, problem, horizon)
        for episode in range(episodes):
            start = env.reset(None if episode else play_episodes.reset_seed(seed))
            rewards = list(play_episodes.real(env, choose, start))
            returns[episode], lengths[episode] = sum(rewards), len(rewards)
    return returns, lengths


def _film(
    problem: Problem | None, choose: Greedy, horizon: int, seed: int, gif: Any, folder: Path | None
) -> tuple[Path | None, list[str]]:
    """Where the GIF is, and any notes. Its absence is an error only if it was asked for by name."""
    named = not isinstance(gif, bool | None)
    if not named and not (gif and folder and folder.is_dir()):
        return None, []
    path = Path(str(gif)).expanduser() if named else Path(str(folder), GIF)
    if problem and problem.make:
        with closing(problem.make()) as made:
            env = Instance(made, problem, horizon)
            try:
                if film.renders(env):
                    film.record(env, choose, play_episodes.reset_seed(seed), path)
                    return path, []
            except film.CannotRender as error:
                if named:
                    raise
                return None, [str(error)]
    if named:
        raise UserError("A GIF needs a Gymnasium environment with rgb_array among its render_modes. Remove gif.")
    return None, []
