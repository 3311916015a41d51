"""From overrides to a validated `Config`, through Hydra and the YAML in `conf/`."""

import os
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from rltorch.config import schema
from rltorch.config.schema import OPEN, SECTIONS, Config
from rltorch.errors import UserError

_PACKAGE = Path(__file__).resolve().parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout
GROUPS = (*SECTIONS, "experiment")

Values = dict[str, Any]  # by dotted key


class Launch(NamedTuple):
    config: Config
    out: Path | None
    resume: Path | None


def options(group: str) -> list[str]:
    presets = [path.stem for path in (CONF / group).glob("*.yaml")]
    return sorted({*presets, *(schema.options(group) if group in SECTIONS else ())})


def _register() -> None:
    """Tell Hydra of the choices that need no file in `conf/`, since they only set a name."""
    for group in SECTIONS:
        for name in schema.options(group):
            ConfigStore.instance().store(group=group, name=name, node={"name": name}, provider="rltorch")


_register()


def is_own(key: str, value: Any) -> bool:
    """Whether a choice is the user's own code or MDP, of which Hydra knows nothing."""
    return key in ("algo", "env") and (not isinstance(value, str) or ":" in value or value == "mdp")


def parse(arguments: Iterable[str]) -> list[Override]:
    parser, parsed = OverridesParser.create(), []
    for argument in arguments:
        try:
            parsed += parser.parse_overrides([argument])
        except HydraException:
            raise UserError(
                f"Cannot read {argument}. Write key=value, with quotes round text that holds odd characters: "
                """'key="a #b"', or 'key=["S.#","..G"]' for a list."""
            ) from None
    return parsed


def as_values(overrides: Iterable[Override]) -> Values:
    given: Values = {}
    for override in overrides:
        if override.is_sweep_override():
            raise UserError(
                f"{override.input_line} lists several values. Add -m for a sweep, or write [a,b] for a grid."
            )
        if override.is_delete():
            raise UserError(f"{override.input_line}: keys cannot be deleted. Set the key to another value, or to null.")
        given |= flatten({override.key_or_group: override.value()})
    return given


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Values:
    """Nested keys as dotted ones. A section's `name` stands under the section's own key."""
    flat: Values = {}
    for name, value in tree.items():
        key = prefix[:-1] if name == "name" and prefix[:-1] in SECTIONS else prefix + name
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) and key in (*SECTIONS, *OPEN) else {key: value}
    return flat


def nest(values: Values) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *sections, last = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[last] = value
    return tree


def check_keys(given: Values) -> None:
    for key, value in given.items():
        schema.schema_key(key)
        if key in GROUPS and value not in options(key) and not is_own(key, value):
            hint = " For a Gymnasium id, write env=gym env.id=ID." if key == "env" else ""
            raise UserError(f"{key}={value} is not an option. Choose from {', '.join(options(key))}.{hint}")


def from_hydra(composed: DictConfig) -> Values:
    tree: Any = OmegaConf.to_container(composed, resolve=True)
    tree.pop("experiment", None)  # a list of jobs, not a key of any one
    return flatten(tree)


@cache
def _defaults(choices: tuple[str, ...]) -> Values:
    instance = GlobalHydra.instance()
    caller = instance.hydra  # the program that calls us may be a Hydra app too
    instance.clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return from_hydra(hydra.compose("config", list(choices)))
    finally:
        GlobalHydra.instance().hydra = caller


def defaults(given: Values) -> Values:
    """Every key's value under the groups that `given` chooses."""
    check_keys(given)
    return deepcopy(
        _defaults(
            tuple(f"{group}={given[group]}" for group in GROUPS if given.get(group) and not is_own(group, given[group]))
        )
    )


def build(given: Values, composed: Values | None = None, strict: bool = True) -> Launch:
    """Check the user's keys and put them over the defaults. If `strict`, a key that has no effect is refused."""
    if composed is None:
        composed = defaults(given) | {k: v for k, v in given.items() if k not in GROUPS or is_own(k, v)}
    given = {key: composed.get(key) for key in given}
    out, resume, repeat = (folder(key, composed.get(key)) for key in ("out", "resume", "repeat"))
    if source := resume or repeat:
        chosen = {k: v for k, v in composed.items() if v is not None and k.partition(".")[0] in given}
        saved, automatic = saved_values(source)
        composed = composed | saved | ({} if resume else automatic) | chosen | given
    for budget, other in (("steps", "episodes"), ("episodes", "steps")):
        if given.get(budget) and not given.get(other):
            composed[other] = None

    values: Values = {key: {} for key in OPEN}
    for key, value in composed.items():
        name = schema.schema_key(key)
        values[name] = values[name] | {key.removeprefix(f"{name}."): value} if key.startswith(f"{name}.") else value
    checked = schema.validate(values)
    for key in given if strict else ():
        name = schema.schema_key(key)
        if given[key] is not None and (reason := schema.ignored(name, values)):
            raise UserError(f"{key} has no effect {reason}.")
    return Launch(checked, out, resume)


def build_all(jobs: list[Values]) -> list[Launch]:
    """The jobs of a sweep, which may set a key that only some of them use."""
    launches = [build(given, strict=False) for given in jobs]
    used = {schema.schema_key(key) for launch in launches for key in launch.config.flat()} | {*schema.LAUNCH}
    for given in jobs:
        if any(value is not None and schema.schema_key(key) not in used for key, value in given.items()):
            build({key: value for key, value in given.items() if key in GROUPS or schema.schema_key(key) not in used})
    return launches


def saved_values(folder: Path) -> tuple[Values, Values]:
    """The keys that a run used, and what it was given for those that it worked out itself."""
    try:
        tree = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))
        del tree["versions"]
        automatic = dict(tree.pop("automatic", ()))
    except (OSError, ValueError, TypeError, KeyError, yaml.YAMLError):
        jobs = sorted(path.parent for path in folder.glob("*/config.yaml"))
        hint = (
            f"Name one of the jobs in it, such as {jobs[0]}" if jobs else "It has no readable config.yaml from rltorch"
        )
        raise UserError(f"{folder} is not a run folder. {hint}.") from None
    return flatten(tree), automatic


def folder(key: str, value: Any) -> Path | None:
    if value is not None and (not isinstance(value, str | int) or value == ""):
        raise UserError(f"{key}={value} is not valid: it must be a folder.")
    return None if value is None else Path(os.path.expanduser(str(value)))
