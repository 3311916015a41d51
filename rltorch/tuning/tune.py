"""`rltorch tune`: search, then train the winner on fresh seeds as an ordinary job."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from rltorch import api, envs
from rltorch.config import compose, paths, schema, stored
from rltorch.config.overrides import Values
from rltorch.config.schema import Config
from rltorch.envs.problem import Problem
from rltorch.envs.variants import Family
from rltorch.errors import NeedsBins, UserError
from rltorch.metrics.grader import MODEL_COST
from rltorch.report import tables
from rltorch.results.result import Result
from rltorch.training import defaults, job
from rltorch.tuning.command import command
from rltorch.tuning.rewards import reward_range
from rltorch.tuning.search import Budget, Search
from rltorch.tuning.space import SearchSpace, bins_of, rounded
from rltorch.tuning.trials import Trials

Say = Callable[[str], None]

STEPS, STEPS_A_CELL, MOST_STEPS = 2_000_000, 500, 20_000_000  # of a run, unless the user gives a budget
BINNED_STEPS = 4_000_000  # since finer bins must get their chance
CANDIDATES = 200
ROUND_STEPS, LEAST_RUNS, MOST_RUNS = 200_000_000, 100, 600
LIVE_STEPS, LIVE_ROUND_STEPS, LIVE_CANDIDATES, LIVE_SEEDS = 50_000, 1_000_000, 30, 16
EPISODE_STEPS = 50  # a guess, for a budget in episodes
GRADING_A_CELL = 50  # training steps that take about as long as grading a run, for each cell of its table
FIRST_BINS = {"env.bins": 6, "env.action_bins": 5}  # for an environment that needs some and has none
TRIALS = "tuning.csv"


def tune(*words: str, progress: bool = False, **keys: Any) -> Result:
    """Search the step size, exploration, `q_init` and bins, where the keys leave them unset. A list gives candidates.

    Takes what `train` takes. Prints the command that repeats the winner, and returns its result on fresh seeds.
    """
    result, repeat = run(api.as_values(words, keys), print if progress else lambda _: None, api.warn, progress)
    print(repeat)
    return result


def run(given: Values, say: Say, warn: Say, progress: bool) -> tuple[Result, str]:
    """The winner's result, and the command that repeats it."""
    given, warn = _checked(given), cache(warn)  # each warning once
    out = {"out": given.pop("out", None)}
    with job.isolated(compose.build(given).config) as threads:
        user_set = set(given)
        given, problem = _with_problem(given)
        rebin = "env.bins" not in user_set and bool(bins_of(problem.observations))
        given = given | _run_budget(given, problem)
        config = defaults.resolve(compose.build(given).config, problem)
        budget = _budget(config, problem)
        candidates = SearchSpace(config, user_set, reward_range(problem), budget.steps).candidates(budget.candidates)
        say(f"Tuning {config.algo.name} on {problem.name}.")
        search = Search(Trials(given, config, problem, threads, warn), budget, say, progress)
        winner = given | search.best(candidates, rebin)

    launch = compose.build(winner | out)
    result = job.run(launch, say, warn, progress)
    if result.folder:
        _write_trials(result.folder / TRIALS, search)
    return api.remember(result, launch.config), command(winner)


def _checked(given: Values) -> Values:
    """The keys that are set, with those of a run that is repeated."""
    for key in ("resume", "experiment"):
        if given.get(key) is not None:
            raise UserError(f"tune does not take {key}. Give it the keys of one job, or repeat=FOLDER.")
    launch = compose.build(given)
    if launch.config.algo.code is None:
        raise UserError(f"algo={launch.config.algo.name} computes its answer exactly, so there is nothing to tune.")
    if launch.out:
        paths.check_unused(launch.out)
    if repeat := compose.folder("repeat", given.get("repeat")):
        given = compose.layered(stored.read(repeat).given(), given) | {"repeat": None}
    return {key: value for key, value in given.items() if value is not None or _is_null_on_purpose(key)}


def _is_null_on_purpose(key: str) -> bool:
    return key == "checkpoint_every" or schema.schema_key(key) in schema.OPEN


def _with_problem(given: Values) -> tuple[Values, Problem]:
    """The keys, with bins to start from if the environment asks for them."""
    config = compose.build(given).config
    try:
        return given, envs.load(config.env, config.seed)
    except NeedsBins as error:
        return _with_problem(given | {error.key: FIRST_BINS[error.key]})


def _run_budget(given: Values, problem: Problem) -> Values:
    config = compose.build(given).config
    budget: Values = {}
    if defaults.is_live(problem):
        steps = max(LIVE_STEPS, 10 * config.num_envs)
        if "seeds" not in given:
            budget["seeds"] = LIVE_SEEDS
    else:
        least = BINNED_STEPS if bins_of(problem.observations) else STEPS
        for_table = min(STEPS_A_CELL * problem.observations.size * problem.actions.size, MOST_STEPS)
        steps = max(least, int(rounded(for_table)), defaults.resolve(config, problem).steps or 0)
    return budget if config.steps or config.episodes else budget | {"steps": steps}


def _budget(config: Config, problem: Problem) -> Budget:
    """Short runs are cheap, so a round has more of them."""
    steps = config.steps or EPISODE_STEPS * (config.episodes or 0)
    if defaults.is_live(problem):
        return Budget(steps, min(max(LIVE_ROUND_STEPS // steps, LIVE_CANDIDATES), LEAST_RUNS), LIVE_CANDIDATES)
    grading = GRADING_A_CELL * problem.observations.size * problem.actions.size
    if isinstance(problem, Family):
        grading += MODEL_COST
    return Budget(steps, min(max(ROUND_STEPS // (steps + grading), LEAST_RUNS), MOST_RUNS), CANDIDATES)


def _write_trials(path: Path, search: Search) -> None:
    names = list(dict.fromkeys(key for trial in search.tried for key in trial.keys))
    rows = [
        [*(trial.keys.get(name, "") for name in names), trial.seeds, search.score(trial)]
        for trial in sorted(search.tried, key=lambda trial: (trial.seeds, trial.merit()), reverse=True)
    ]
    tables.write_csv(path, [[*names, "seeds", search.trials.metric or "score"], *rows])
