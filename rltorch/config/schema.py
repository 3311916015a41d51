"""The typed schema of a run, and the checks that every value passes before training starts.

Defaults and their explanations live in `conf/`, and an agent's or a task's own keys in its file.
"""

import difflib
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from rltorch.config import imports, plugins
from rltorch.config.checks import Check, Grid, a, grid, number, one_of, whole
from rltorch.errors import UserError

SOLVERS = ("value_iteration", "policy_iteration", "backward_induction", "average_reward")
EXPLORATIONS = ("epsilon_greedy", "boltzmann", "ucb")
STEP_SIZES = ("constant", "harmonic", "polynomial", "inverse_time")
GAMMA = 0.99  # for an environment that has none of its own
MAX_SETTINGS = 10_000

Setting = dict[str, float]  # one point of the grid, by key


def an_mdp(value: Any) -> Any:
    if not hasattr(value, "n_states"):
        raise ValueError("an rltorch.MDP, passed from Python as env")
    return value


def some_metrics(value: Any) -> list[Any]:
    return [
        a(str | Callable, "a list of names or functions")(each)
        for each in (value if isinstance(value, list) else [value])
    ]


def key(check: Check, optional: bool = False, agent: str = "", **needs: Iterable[str]) -> Any:
    """A key, which has an effect only under the choices in `needs`, and if the `agent` "learns" or "explores"."""
    return field(default=None, metadata={"check": check, "optional": optional, "agent": agent, "needs": needs})


@dataclass(frozen=True)
class Algo:
    name: str = key(a(str | type, "a name, or module:Class"))
    checksum: str | None = key(str, True)  # of what a user's own code does. rltorch fills it in
    code: Any = None  # the agent's class. None for a solver
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Env:
    name: str = key(a(str | Callable, "a name, or module:function"))
    time_limit: int | None = key(whole(1), True)
    id: Any = key(a(str | Callable, "a Gymnasium id or module:Class, as in env.id=Taxi-v4"), env=["gym"])
    kwargs: dict[str, Any] = key(a(dict, "named values, as in +env.kwargs.is_slippery=false"), env=["gym"])
    options: dict[str, Any] = key(a(dict, "named values, as in +env.options.low=-0.1"), env=["gym"])
    model: str = key(one_of("auto", "table", "live"), env=["gym"])
    action_mask: bool = key(one_of(True, False), env=["gym"])
    bins: Any = key(a(int | list, "a number of bins, or a list with one for each dimension"), True, env=["gym"])
    low: Any = key(a(int | float | list, "a number, or a list with one for each dimension"), True, env=["gym"])
    high: Any = key(a(int | float | list, "a number, or a list with one for each dimension"), True, env=["gym"])
    action_bins: Any = key(a(int | list, "a number of bins, or a list with one for each dimension"), True, env=["gym"])
    mdp: Any = key(an_mdp, env=["mdp"])
    code: Any = None  # the function that builds a task
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Explore:
    name: str = key(one_of(*EXPLORATIONS), agent="explores")
    epsilon: Grid = key(grid(number(0, 1)), explore=["epsilon_greedy"])
    temperature: Grid = key(grid(number(0)), explore=["boltzmann"])
    c: Grid = key(grid(number(0)), explore=["ucb"])
    decay: str = key(one_of("none", "linear", "exponential", "inverse_time", "visits"), agent="explores")
    final: Grid = key(grid(number(0)), decay=["linear", "exponential"])
    until: int | None = key(whole(1), True, decay=["linear"])
    rate: Grid = key(grid(number(0, 1, above=True)), decay=["exponential"])
    power: Grid = key(grid(number(0, 1, above=True)), decay=["visits"])


@dataclass(frozen=True)
class Lr:
    name: str = key(one_of(*STEP_SIZES), agent="learns")
    alpha: Grid = key(grid(number(0, 1, above=True)), lr=["constant"])
    power: Grid = key(grid(number(0, 1, above=True)), lr=["polynomial"])
    a: Grid = key(grid(number(0, above=True)), lr=["inverse_time"])
    b: Grid = key(grid(number(0)), lr=["inverse_time"])


@dataclass(frozen=True)
class Config:
    """A key that has no effect under the chosen options is None."""

    algo: Algo
    env: Env
    explore: Explore
    lr: Lr
    gamma: Grid = key(grid(number(0, 1)))
    q_init: Grid = key(grid(number()), agent="learns")
    q_spread: Grid | None = key(grid(number(0)), True, agent="learns")
    init: Any = key(lambda value: value, True, agent="learns")
    seeds: int = key(whole(1), agent="learns")
    seed: int = key(whole(0, 2**63 - 1), agent="learns")
    first_run: int = key(whole(0), agent="learns")
    num_envs: int = key(whole(1, 2**24), agent="learns")
    steps: int | None = key(whole(1), True, agent="learns")
    episodes: int | None = key(whole(1), True, agent="learns")
    horizon: int | None = key(whole(1), True)
    eval_episodes: int | None = key(whole(1), True, env=["gym"])
    metrics: list[Any] | None = key(some_metrics, True, agent="learns")
    metric: str | None = key(a(str, "the name of a metric"), True)
    log_points: int = key(whole(1, 10_000), agent="learns")
    device: str = key(a(str, "auto or a torch device, such as cpu or cuda:0"))
    backend: str = key(one_of("auto", "fused", "eager"))
    threads: int | None = key(whole(1, 4096), True)
    checkpoint_every: float | None = key(number(0), True)
    label: str | None = key(lambda value: str(a(str | int | float, "a name")(value)), True)

    def flat(self) -> dict[str, Any]:
        """The keys in use, with their values."""
        values = {name: _lookup(self, name) for name in SCHEMA}
        values["env.options"] = values["env.options"] or None
        values |= {f"env.{name}": value for name, value in self.env.fields.items()}
        for name, value in self.algo.fields.items():
            if isinstance(value, dict):
                values |= {f"algo.{name}.{item}": each for item, each in value.items()}
            else:
                values[f"algo.{name}"] = value
        return {name: value for name, value in values.items() if value is not None}

    def plain(self) -> dict[str, Any]:
        """The same, as YAML and `result.pt` can hold them."""
        grids = self.grids()
        return {
            key: _plain(value[0] if key in grids and len(value) == 1 else value) for key, value in self.flat().items()
        }

    def title(self) -> str:
        """What tables and figures call the job."""
        return self.label or imports.name_of(self.algo.fields.get("bootstrap") or self.algo.name)

    def grids(self) -> dict[str, Grid]:
        flat = self.flat()
        return {name: flat[name] for name in flat if isinstance(flat[name], tuple) and not name.startswith("env.")}

    def settings(self) -> list[Setting]:
        """Every point of the grid. The last key varies fastest."""
        grids = self.grids()
        return [dict(zip(grids, point, strict=True)) for point in itertools.product(*grids.values())]


def _plain(value: Any) -> Any:
    """A config's value as YAML and `result.pt` can hold it."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist") and not callable(value):
        return _plain(value.tolist())
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "fingerprint"):
        return value.fingerprint()
    return imports.name_of(value) if callable(value) else repr(value)


def _keys(section: Any, prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    for entry in fields(section):
        if is_dataclass(entry.type):
            yield from _keys(entry.type, f"{entry.name}.")
        elif entry.metadata:
            yield prefix + entry.name, entry.metadata


def _lookup(config: Config, name: str) -> Any:
    section, _, last = name.rpartition(".")
    return getattr(getattr(config, section) if section else config, last)


SCHEMA = dict(_keys(Config))
SECTIONS = {"algo": Algo, "env": Env, "explore": Explore, "lr": Lr}
OPEN = ("algo.params", "env.kwargs", "env.options")  # the user names the keys inside these
LAUNCH = ("out", "resume", "repeat", "experiment")  # say where a run goes or comes from, not what it is
CHOICES = {name: f"{name}.name" for name in SECTIONS} | {"decay": "explore.decay"}


def options(section: str) -> list[str]:
    """The built-in choices for a section, apart from the presets in `conf/`."""
    fixed = {"algo": SOLVERS, "env": ("gym",), "explore": EXPLORATIONS, "lr": STEP_SIZES}[section]
    return [*fixed, *(plugins.built_in(section) if section in plugins.HOMES else ())]


def schema_key(name: str) -> str:
    """The key that an override addresses. An unknown one is refused, unless an agent or a task might declare it."""
    name = next((key for key in OPEN if name.startswith(key + ".")), f"{name}.name" if name in SECTIONS else name)
    if name not in SCHEMA and name not in LAUNCH and name.rpartition(".")[0] not in plugins.HOMES:
        own = [key.split("=")[0] for group in plugins.HOMES for *_, keys in plugins.described(group) for key in keys]
        hint = _suggestion(name, [*SCHEMA, *SECTIONS, *LAUNCH, *own]) or "--help lists the keys."
        raise UserError(f"Unknown key {name}. {hint}")
    return name


def _suggestion(name: str, known: list[str]) -> str:
    close = [key for key in known if key.endswith("." + name)] or difflib.get_close_matches(name, known, 1, 0.75)
    return f"Did you mean {close[0]}?" if close else ""


def _code(group: str, values: Mapping[str, Any]) -> Any:
    return plugins.find(group, values[f"{group}.name"])


def ignored(name: str, values: Mapping[str, Any]) -> str | None:
    """Why a key would have no effect among these values, if it would have none."""
    if name in LAUNCH:
        return None
    if name not in SCHEMA:
        return _undeclared(name, values)
    if (need := SCHEMA[name]["agent"]) and not getattr(_code("algo", values), need, False):
        does = "computes its answer exactly" if _code("algo", values) is None else "chooses its own actions"
        return f"with algo={plugins.name_of(values['algo.name'])}, which {does}"
    for choice, allowed in SCHEMA[name]["needs"].items():
        if reason := ignored(CHOICES[choice], values):
            return reason
        if (chosen := value_of(CHOICES[choice], values)) not in allowed:
            chooser = CHOICES[choice].removesuffix(".name")
            return f"with {chooser}={plugins.name_of(chosen)}. It needs {chooser}={' or '.join(allowed)}"
    return None


def _undeclared(name: str, values: Mapping[str, Any]) -> str | None:
    group, _, last = name.partition(".")
    code = _code(group, values)
    own = [f"{group}.{key}" for key in plugins.fields(code)]
    if name in own:
        return None
    chosen = f"with {group}={plugins.name_of(values[f'{group}.name'])}"
    if isinstance(code, type) and last not in code.RESERVED and isinstance(vars(code).get(last), int | float):  # type: ignore[attr-defined]
        return f"{chosen}, where it has no type. Declare it as {last}: {type(vars(code)[last]).__name__} = ..."
    if hint := _suggestion(name, [*own, *SCHEMA]):
        return f"{chosen}. {hint}"[:-1]
    return f"{chosen}, whose own keys are {', '.join(own)}" if own else f"{chosen}, which has no keys of its own"


def value_of(name: str, values: Mapping[str, Any]) -> Any:
    """A key's value. The agent chooses a step size that is not set, and the task a discount."""
    if values.get(name) is None and name == "lr.name":
        return _code("algo", values).default_lr
    if values.get(name) is None and name == "lr.alpha":
        return _code("algo", values).default_alpha
    if values.get(name) is None and name == "gamma":
        return getattr(inspect.getmodule(_code("env", values)), "GAMMA", GAMMA)
    return values.get(name)


def _checked(name: str, value: Any, check: Check) -> Any:
    try:
        if value is None:
            check(value)
            raise ValueError("given")
        return check(value)
    except UserError:
        raise
    except ValueError as error:
        found = f"{name} is missing" if value is None else f"{name}={str(value)[:60]} is not valid"
        raise UserError(f"{found}: it must be {error}.") from None


def validate(values: Mapping[str, Any]) -> Config:
    """Build the config from a value for every key of the schema."""
    for name, spec in SCHEMA.items():  # first what needs no agent, whose import takes seconds
        if values.get(name) is not None:
            _checked(name, values[name], spec["check"])
    agent = _code("algo", values)
    if values["algo.name"] not in SOLVERS and not getattr(agent, "learns", False):
        raise UserError(f"algo={plugins.name_of(values['algo.name'])} is not a subclass of rltorch.Agent.")

    typed: dict[str, dict[str, Any]] = {section: {} for section in ("", *SECTIONS)}
    for name, spec in SCHEMA.items():
        section, _, last = name.rpartition(".")
        if not ignored(name, values) and not (value_of(name, values) is None and spec["optional"]):
            typed[section][last] = _checked(name, value_of(name, values), spec["check"])
    for group in plugins.HOMES:
        code = _code(group, values)
        typed[group] |= {"name": plugins.name_of(typed[group]["name"]), "code": code, "fields": {}}
        for name, (check, default, optional) in plugins.fields(code).items():
            value = default if values.get(f"{group}.{name}") is None else values[f"{group}.{name}"]
            unset = value is None and optional
            typed[group]["fields"][name] = None if unset else _checked(f"{group}.{name}", value, check)
    if agent is None:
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
