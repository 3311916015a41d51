"""A run folder's config.yaml: the keys that the run used, and those that the user gave."""

import platform
from importlib import metadata
from pathlib import Path
from typing import IO, Any, NamedTuple

import yaml

import rltorch
from rltorch.config import groups, paths, plugins, schema
from rltorch.config.overrides import Values, flatten, nest, printable
from rltorch.errors import UserError

PACKAGES = ("torch", "gymnasium", "hydra-core", "llvmlite", "numpy", "scipy", "tensorboard")
RECORDS = ("given", "automatic", "versions")  # what the file holds beside keys
BUDGETS = ("steps", "episodes")


class Stored(NamedTuple):
    values: Values
    recorded: Values | None  # 0.1.0 did not record what was given,
    automatic: Values  # but what stood in place of the keys that it worked out

    def given(self) -> Values:
        return self.recorded if self.recorded is not None else _not_default(self.values | self.automatic)


def write(file: IO[str], values: Values, given: Values) -> None:
    versions = {"rltorch": rltorch.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in PACKAGES}
    yaml.safe_dump(nest(values) | {"given": given, "versions": versions}, file, sort_keys=False, allow_unicode=True)


def read(folder: Path) -> Stored:
    try:
        tree = yaml.safe_load((folder / paths.RUN).read_text(encoding="utf-8"))
        del tree["versions"]
        given, automatic = tree.pop("given", None), dict(tree.pop("automatic", ()))
        return Stored(flatten(tree), None if given is None else dict(given), automatic)
    except (OSError, ValueError, TypeError, KeyError, yaml.YAMLError):
        hint = f"It has no readable {paths.RUN} from rltorch"
        if jobs := paths.runs_in(folder):
            hint = f"Name one of its jobs, such as {jobs[0]}, or finish them all: rltorch {printable('resume', folder)}"
        raise UserError(f"{folder} is not a run folder. {hint}") from None


def has_budget_of(folder: Path, values: Values) -> bool:
    """False for a result from before the run was extended."""
    now = read(folder).values
    return all(now.get(key) == values.get(key) for key in BUDGETS)


def _not_default(values: Values) -> Values:
    """The keys that differ from the defaults of the run's own groups."""
    values = {key: value for key, value in values.items() if value is not None and key != "algo.checksum"}
    envs = [values["env"]]
    if values["env"] == "gym":
        envs += [name for name in groups.options("env") if groups.defaults({"env": name})["env.id"] == values["env.id"]]
    readings = [_differing(values, env) for env in envs]
    return min(readings, key=len)


def _differing(values: Values, env: str) -> Values:
    choices = {"algo": values["algo"], "env": env}
    usual = groups.defaults(choices) | {"eval_episodes": 10}
    agent, task = (plugins.find(group, values[group]) for group in choices)
    for group, code in (("algo", agent), ("env", task)):
        usual |= {f"{group}.{name}": field.default for name, field in plugins.fields(code).items()}
    implied: dict[str, Any] = {f"{group}.name": values[group] for group in choices} | {"gamma": usual["gamma"]}
    usual["gamma"] = schema.value_of("gamma", implied)
    if agent:
        usual["lr"] = schema.value_of("lr.name", implied)
        usual["lr.alpha"] = schema.value_of("lr.alpha", implied)
    else:
        usual["seeds"] = 1  # a solver's
    if env != "gym":  # whose default budget may have been a live environment's
        usual["steps"] = max(1_000_000, 5_000 * values.get("num_envs", 1))
    return {key: value for key, value in values.items() if value != usual.get(key)} | choices
