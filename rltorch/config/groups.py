"""The choices for `algo`, `env`, `explore`, `lr` and `experiment`, and the defaults that follow from them."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rltorch.config import hydra_internals, schema
from rltorch.config.overrides import HYDRA_LOCK, Values, flatten
from rltorch.config.schema import SECTIONS
from rltorch.errors import UserError

_PACKAGE = Path(__file__).resolve().parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout
GROUPS = (*SECTIONS, "experiment")


def options(group: str) -> list[str]:
    presets = [path.stem for path in (CONF / group).glob("*.yaml")]
    return sorted({*presets, *(schema.options(group) if group in SECTIONS else ())})


def register(group: str, name: str) -> None:
    """Tell Hydra of a choice that needs no file, since it only sets a name."""
    ConfigStore.instance().store(group=group, name=name, node={"name": name}, provider="rltorch")


for _group in SECTIONS:
    for _name in schema.options(_group):
        register(_group, _name)


def is_own(key: str, value: Any) -> bool:
    """Whether a choice is the user's own code or MDP, which has no file of defaults."""
    return key in ("algo", "env") and (not isinstance(value, str) or ":" in value or value == "mdp")


def check_keys(given: Values) -> None:
    for key, value in given.items():
        schema.schema_key(key)
        if key in GROUPS and value is not None and value not in options(key) and not is_own(key, value):
            raise unknown_choice(key, value, options(key))


def unknown_choice(group: str, value: Any, known: list[str]) -> UserError:
    hint = " For a Gymnasium id, write env=gym env.id=ID." if group == "env" else ""
    return UserError(f"{group}={value} is not an option. Choose from {', '.join(known)}.{hint}")


def from_hydra(composed: DictConfig) -> Values:
    keys = [str(key) for key in composed if key != "hydra"]
    tree = {key: composed[key] for key in keys}
    return flatten(
        {k: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for k, v in tree.items()}
    )


def defaults(given: Values) -> Values:
    """Every key's value under the groups that `given` chooses."""
    chosen = {group: given[group] for group in SECTIONS if given.get(group) is not None}
    presets = tuple(f"{group}={name}" for group, name in chosen.items() if name in _presets(group))
    named = {group: name for group, name in chosen.items() if name not in _presets(group)}
    values = deepcopy(_composed(presets)) | named
    if "env" in named:
        values["env.id"] = None  # it is the default environment's
    return values


def default_choice(group: str) -> str | None:
    return next(entry[group] for entry in _defaults_list() if isinstance(entry, dict) and group in entry)


def _presets(group: str) -> list[str]:
    return [path.stem for path in (CONF / group).glob("*.yaml")]


@cache
def _defaults_list() -> list[Any]:
    return yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))["defaults"]


@cache
def _composed(choices: tuple[str, ...]) -> Values:
    with HYDRA_LOCK:
        return from_hydra(hydra_internals.loader(str(CONF)).load_configuration("config", list(choices), RunMode.RUN))
