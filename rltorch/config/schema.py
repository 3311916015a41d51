"""The typed schema of a run, and the checks that every value passes before training starts.

Defaults and their explanations live in `conf/`. This module imports nothing heavy, so that a
mistyped key is answered at once.
"""

import difflib
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from rltorch.errors import UserError

TD = ("q_learning", "sarsa", "expected_sarsa", "double_q", "custom")
MONTE_CARLO = ("mc_eval", "mc_gpi", "mc_control")
SOLVERS = ("value_iteration", "policy_iteration")
MAX_STEPS = 2_000_000_000  # of one run: its counters are 32 bits wide
MAX_SETTINGS = 10_000

Grid = tuple[float, ...]  # the values of one hyperparameter
Setting = dict[str, float]  # one point of the grid, by key
Check = Callable[[Any], Any]  # returns the typed value, or raises ValueError("what would be right")


def number(low: float = -math.inf, high: float = math.inf, above: bool = False) -> Check:
    ranges = [f"{'above' if above else 'at least'} {low:g}"] * (low > -math.inf) + [f"at most {high:g}"] * (
        high < math.inf
    )

    def check(value: Any) -> float:
        real = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e38
        if not real or not low <= value <= high or (above and value == low):
            raise ValueError(f"a finite number {' and '.join(ranges)}".strip())
        return float(value)

    return check


def whole(low: int, high: int = MAX_STEPS) -> Check:
    def check(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high or value % 1:
            raise ValueError(f"a whole number from {low:,} to {high:,}")
        return int(value)

    return check


def grid(each: Check) -> Check:
    def check(value: Any) -> Grid:
        values = tuple(map(each, value if isinstance(value, list) else [value]))
        if not values or len(set(values)) < len(values):
            raise ValueError("a number, or a list of different numbers")
        return values

    return check


def one_of(*options: Any) -> Check:
    def check(value: Any) -> Any:
        if value not in options:
            raise ValueError("one of " + ", ".join(str(option).lower() for option in options))
        return value

    return check


def a(kinds: Any, description: str) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds) or value == "":
            raise ValueError(description)
        return value

    return check


def a_path(value: Any) -> str:
    return os.path.expanduser(str(a(str | int, "a path")(value)))


def parameters(value: Any) -> dict[str, Grid]:
    return {name: grid(number())(v) for name, v in a(dict, "named numbers, as in +algo.params.beta=2")(value).items()}


def an_mdp(value: Any) -> Any:
    if not hasattr(value, "n_states"):
        raise ValueError("an rltorch.MDP, passed from Python as env")
    return value


def key(check: Check, optional: bool = False, **needs: Iterable[str]) -> Any:
    """A key of the schema. `needs` lists the choices under which it has any effect."""
    return field(default=None, metadata={"check": check, "optional": optional, "needs": needs})


LEARNERS = TD + MONTE_CARLO
EXPLORERS = (*TD, "mc_control")


@dataclass(frozen=True)
class Algo:
    name: str = key(one_of(*LEARNERS, *SOLVERS))
    visit: str = key(one_of("first", "every", "last"), algo=MONTE_CARLO)
    starts: str = key(one_of("auto", "all", "env"), algo=MONTE_CARLO)
    max_length: int = key(whole(1, 10**6), True, algo=MONTE_CARLO)
    policy: str = key(a_path, algo=["mc_eval"])
    round_steps: int | None = key(whole(1), True, algo=["mc_gpi"])
    bootstrap: Any = key(a(str | Callable, "a function, as in algo.bootstrap=module.function"), algo=["custom"])
    params: dict[str, Grid] = key(parameters, algo=["custom"])
    checksum: str | None = key(str, True, algo=["custom"])  # of the rule's outputs. rltorch fills it in


@dataclass(frozen=True)
class Env:
    name: str = key(
        one_of("gym", "gridworld", "file", "airline", "maximization_bias", "noisy_grid", "windy_gridworld", "mdp")
    )
    time_limit: int | None = key(whole(1), True)
    id: Any = key(a(str | Callable, "a Gymnasium id or module:Class, as in env.id=Taxi-v4"), env=["gym"])
    kwargs: dict[str, Any] = key(a(dict, "named values, as in +env.kwargs.is_slippery=false"), env=["gym"])
    options: dict[str, Any] = key(a(dict, "named values, as in +env.options.low=-0.1"), env=["gym"])
    model: str = key(one_of("auto", "table", "live"), env=["gym"])
    action_mask: bool = key(one_of(True, False), env=["gym"])
    bins: Any = key(a(int | list, "a number of bins, or a list with one for each dimension"), True, env=["gym"])
    low: Any = key(a(int | float | list, "a number, or a list with one for each dimension"), True, env=["gym"])
    high: Any = key(a(int | float | list, "a number, or a list with one for each dimension"), True, env=["gym"])
    map: str | list[str] = key(a(str | list, "a text file or rows, as in env.map=[..G,.X.,S..]"), env=["gridworld"])
    blocked: str = key(one_of("illegal", "stay"), env=["gridworld"])
    path: str = key(a_path, env=["file"])
    start: Any = key(a(str | int | float | list, "a state's name, or a list of them"), True, env=["file"])
    mdp: Any = key(an_mdp, env=["mdp"])


@dataclass(frozen=True)
class Explore:
    name: str = key(one_of("epsilon_greedy", "boltzmann"), algo=EXPLORERS)
    epsilon: Grid = key(grid(number(0, 1)), explore=["epsilon_greedy"])
    temperature: Grid = key(grid(number(0)), explore=["boltzmann"])
    decay: str = key(one_of("none", "linear", "inverse_time", "visits"), algo=EXPLORERS)
    final: Grid = key(grid(number(0)), decay=["linear"])
    until: int | None = key(whole(1), True, decay=["linear"])
    power: Grid = key(grid(number(0, 1, above=True)), decay=["visits"])


@dataclass(frozen=True)
class Lr:
    name: str = key(one_of("constant", "harmonic", "polynomial"), algo=LEARNERS)
    alpha: Grid = key(grid(number(0, 1, above=True)), lr=["constant"])
    power: Grid = key(grid(number(0, 1, above=True)), lr=["polynomial"])


@dataclass(frozen=True)
class Config:
    """A key that has no effect under the chosen options is None."""

    algo: Algo
    env: Env
    explore: Explore
    lr: Lr
    gamma: Grid = key(grid(number(0, 1)))
    q_init: Grid = key(grid(number()), algo=LEARNERS)
    seeds: int = key(whole(1), algo=LEARNERS)
    seed: int = key(whole(0, 2**63 - 1), algo=LEARNERS)
    first_run: int = key(whole(0), algo=LEARNERS)
    num_envs: int = key(whole(1, 2**24), algo=LEARNERS)
    steps: int | None = key(whole(1), True, algo=LEARNERS)
    episodes: int | None = key(whole(1), True, algo=(*EXPLORERS, "mc_eval"))
    horizon: int | None = key(whole(1), True)
    eval_episodes: int = key(whole(1), env=["gym"])
    log_points: int = key(whole(1, 10_000), algo=LEARNERS)
    device: str = key(a(str, "auto or a torch device, such as cpu or cuda:0"))
    backend: str = key(one_of("auto", "fused", "eager"))
    threads: int | None = key(whole(1, 4096), True)
    checkpoint_every: float | None = key(number(0), True)
    label: str | None = key(lambda value: str(a(str | int | float, "a name")(value)), True)

    def flat(self) -> dict[str, Any]:
        """The keys in use, with their values."""
        values = {name: _lookup(self, name) for name in SCHEMA}
        values |= {f"algo.params.{name}": v for name, v in (values.pop("algo.params") or {}).items()}
        values["env.options"] = values["env.options"] or None
        return {name: value for name, value in values.items() if value is not None}

    def grids(self) -> dict[str, Grid]:
        return {name: value for name, value in self.flat().items() if isinstance(value, tuple)}

    def settings(self) -> list[Setting]:
        """Every point of the grid. The last key varies fastest."""
        grids = self.grids()
        return [dict(zip(grids, point, strict=True)) for point in itertools.product(*grids.values())]


def _keys(section: Any, prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    for entry in fields(section):
        if is_dataclass(entry.type):
            yield from _keys(entry.type, f"{entry.name}.")
        else:
            yield prefix + entry.name, entry.metadata


def _lookup(config: Config, name: str) -> Any:
    section, _, last = name.rpartition(".")
    return getattr(getattr(config, section) if section else config, last)


SCHEMA = dict(_keys(Config))
SECTIONS = {"algo": Algo, "env": Env, "explore": Explore, "lr": Lr}
OPEN = ("algo.params", "env.kwargs", "env.options")  # the user names the keys inside these
LAUNCH = ("out", "resume", "repeat", "experiment")  # say where a run goes or comes from, not what it is
CHOICES = {name: f"{name}.name" for name in SECTIONS} | {"decay": "explore.decay"}


def schema_key(name: str) -> str:
    """The key of the schema that an override addresses. An unknown one is refused."""
    name = next((key for key in OPEN if name.startswith(key + ".")), f"{name}.name" if name in SECTIONS else name)
    if name not in SCHEMA and name not in LAUNCH:
        known = [*SCHEMA, *SECTIONS, *LAUNCH]
        close = [key for key in known if key.endswith("." + name)] or difflib.get_close_matches(name, known, 1)
        raise UserError(f"Unknown key {name}. " + (f"Did you mean {close[0]}?" if close else "--help lists the keys."))
    return name


def ignored(name: str, values: Mapping[str, Any]) -> str | None:
    """Why a key would have no effect among these values, if it would have none."""
    for choice, options in SCHEMA[name]["needs"].items():
        if reason := ignored(CHOICES[choice], values):
            return reason
        if values[CHOICES[choice]] not in options:
            chooser = CHOICES[choice].removesuffix(".name")
            return f"with {chooser}={values[CHOICES[choice]]}. It needs {chooser}={' or '.join(options)}"
    return None


def validate(values: Mapping[str, Any]) -> Config:
    """Build the config from a value for every key of the schema."""
    typed: dict[str, dict[str, Any]] = {section: {} for section in ("", *SECTIONS)}
    for name, spec in SCHEMA.items():
        value, (section, _, last) = values.get(name), name.rpartition(".")
        if ignored(name, values) or (value is None and spec["optional"]):
            continue
        try:
            typed[section][last] = spec["check"](value)
        except ValueError as error:
            found = f"{name} is missing" if value is None else f"{name}={str(value)[:60]} is not valid"
            raise UserError(f"{found}: it must be {error}.") from None
    if values["algo.name"] in SOLVERS:
        typed[""] |= {"seeds": 1, "seed": 0, "first_run": 0}
    config = Config(**{name: kind(**typed[name]) for name, kind in SECTIONS.items()}, **typed[""])
    _check_together(config)
    return config


def _check_together(config: Config) -> None:
    if config.steps and config.episodes:
        raise UserError("steps and episodes are both set. Give one budget or the other.")
    for name, budget in {"steps": config.steps, "episodes": config.episodes}.items():
        if budget and budget < config.num_envs:
            raise UserError(
                f"{name}={budget} is shared by num_envs={config.num_envs} copies: it must be at least that."
            )
    if config.explore.epsilon and max(config.explore.final or [0]) > 1:
        raise UserError("explore.final is an epsilon here: it must be at most 1.")
    if (count := math.prod(map(len, config.grids().values()))) > MAX_SETTINGS:
        raise UserError(f"The grid has {count:,} settings. The limit is {MAX_SETTINGS:,}: shorten the lists.")
