"""From the keys that a user gives to a validated `Config`."""

import inspect
import os
from pathlib import Path
from typing import Any, NamedTuple

from rltorch.config import groups, plugins, schema, stored
from rltorch.config.overrides import Values, flatten, nest
from rltorch.config.schema import OPEN, SECTIONS, Config
from rltorch.errors import UserError

CONF = groups.CONF


class Launch(NamedTuple):
    config: Config
    out: Path | None
    resume: Path | None
    given: Values  # what the user set, as config.yaml can hold it


def build(given: Values, inherited: Values | None = None, strict: bool = True) -> Launch:
    """Put the user's keys over the defaults. `inherited` are those from their own config files.

    If `strict`, a key that has no effect is refused.
    """
    inherited = inherited or {}
    groups.check_keys(inherited | given)
    # A file is written for its own choices, so its keys may lose their effect under others.
    insisted = given if given.keys() & {*SECTIONS, "explore.decay"} else inherited | given
    given = _with_own_env(layered(inherited, given))
    out, resume, repeat = (folder(key, given.get(key)) for key in ("out", "resume", "repeat"))
    given = {key: value for key, value in given.items() if key not in schema.LAUNCH}
    if repeat and not resume:
        given = layered(stored.read(repeat).given(), given)
    values = _resumed(resume, given) if resume else layered(groups.defaults(given), _settings(given))

    by_schema: Values = {key: {} for key in OPEN}
    for key, value in values.items():
        name = schema.schema_key(key)
        if key.startswith(f"{name}."):
            value = by_schema[name] | {key.removeprefix(f"{name}."): value}
        by_schema[name] = value
    config = schema.validate(by_schema)
    for key, value in insisted.items() if strict else ():
        if value is not None and (reason := schema.ignored(schema.schema_key(key), by_schema)):
            raise UserError(f"{key} has no effect {reason}.")
    return Launch(config, out, resume, _plain(given, config))


def layered(below: Values, above: Values) -> Values:
    """One set of keys over another. A budget replaces either kind, and a choice replaces what it sets itself."""
    replaced = {*stored.BUDGETS} if any(above.get(key) for key in stored.BUDGETS) else set()
    if "env" in above and above["env"] != "gym" and above["env"] != below.get("env"):
        preset, bare = groups.defaults({"env": above["env"]}), groups.defaults({"env": "gym"})
        replaced |= {key for key in preset if key.startswith("env.") and preset[key] != bare.get(key)}
    return {key: value for key, value in below.items() if key not in replaced} | above


def _settings(given: Values) -> Values:
    """All but the choices, which may name a preset."""
    return {key: value for key, value in given.items() if key not in SECTIONS}


def _resumed(source: Path, given: Values) -> Values:
    """A key that the folder lacks was null, or is newer than the folder and takes its default."""
    saved = stored.read(source)
    nulls = {key: None for key, value in (saved.recorded or {}).items() if value is None and key not in SECTIONS}
    values = groups.defaults({"env": "gym"}) | nulls | saved.values | {"algo.checksum": None}
    chosen = groups.defaults(given)
    values |= {group: chosen[group] for group in SECTIONS if given.get(group) is not None}
    if given.get("env") is not None and chosen["env.id"]:
        values["env.id"] = chosen["env.id"]
    budget = {key: None for key in stored.BUDGETS if any(map(given.get, stored.BUDGETS))}
    return values | budget | _settings(given)


def _with_own_env(given: Values) -> Values:
    """The user's own code is a task if it gives an MDP, and otherwise Gymnasium's to make."""
    env = given.get("env")
    if env is None or env == "mdp" or not groups.is_own("env", env) or _is_task(env, given):
        return given
    return given | {"env": "gym", "env.id": env}


def _is_task(env: Any, given: Values) -> bool:
    if isinstance(env, str) and not env.partition(":")[2].isidentifier():
        return False
    code = plugins.find("env", env)
    keys = {schema.schema_key(key) for key in given if key.startswith("env.")} - {"env.time_limit"}
    if isinstance(code, type) or not callable(code) or keys & schema.SCHEMA.keys():
        return False
    if keys:
        return True
    try:
        inspect.signature(code).bind()
    except TypeError:
        return True  # so that the error names the key that it needs
    made = code()
    if hasattr(made, "close"):
        made.close()
    return isinstance(made, tuple) or hasattr(made, "n_states")


def _plain(given: Values, config: Config) -> Values:
    values = flatten(nest(config.plain()))
    presets = {group: given[group] for group in SECTIONS if group in given and not groups.is_own(group, given[group])}
    return {key: presets.get(key, values.get(key)) for key in given if key in values or given[key] is None}


def build_all(jobs: list[tuple[Values, Values]]) -> list[Launch]:
    """The jobs of a sweep, each as its given and inherited keys. A key may have an effect in only some."""
    launches = [build(given, inherited, strict=False) for given, inherited in jobs]
    used = {schema.schema_key(key) for launch in launches for key in launch.config.flat()} | {*schema.LAUNCH}
    for given, inherited in jobs:
        unused = {key: value for key, value in given.items() if schema.schema_key(key) not in used}
        if any(value is not None for value in unused.values()):
            choices = {key: value for key, value in given.items() if key in SECTIONS}
            build(choices | unused, layered(inherited, given))
    return launches


def folder(key: str, value: Any) -> Path | None:
    if value is not None and (not isinstance(value, str | int) or value == ""):
        raise UserError(f"{key}={value} is not valid: it must be a folder.")
    return None if value is None else Path(os.path.expanduser(str(value)))
