"""Short names for a job's environment and for its settings."""

import re
import zlib
from collections import Counter
from functools import cache
from typing import Any

import yaml

from rltorch.config import groups, paths, plugins
from rltorch.config.overrides import flatten
from rltorch.config.schema import Config

LONGEST_KEYS = 24  # characters. Longer ones are told apart by a checksum


@cache
def _presets() -> dict[str, dict[str, Any]]:
    """The env keys that each file in `conf/env` sets."""
    trees = {path.stem: yaml.safe_load(path.read_text("utf-8")) for path in (groups.CONF / "env").glob("*.yaml")}
    sections = {name: tree.get("env", tree) for name, tree in sorted(trees.items())}
    return {name: flatten({f"env.{key}": each[key] for key in each}) for name, each in sections.items()}


def environment_keys(config: Config) -> tuple[str, dict[str, Any]]:
    """What to write after `env=`, and the env keys that must be added to it."""
    defaults = {f"env.{name}": field.default for name, field in plugins.fields(config.env.code).items()}
    defaults |= {"env.action_mask": False}
    values = flatten(config.plain())
    keys = {
        key: value
        for key, value in values.items()
        if key.startswith("env.") and key != "env.model" and value != defaults.get(key)
    }
    # A preset is known by its name and id. Its other keys may have been changed.
    for name, preset in _presets().items():
        if all(keys.get(key) == preset.get(key) for key in ("env.name", "env.id")):
            return name, {key: value for key, value in keys.items() if value != preset.get(key)}
    return keys.pop("env.name"), keys


def environment(config: Config, identity: str = "") -> str:
    """Such as `taxi`, `random_walk,size=19` or `frozen_lake,3fa2`."""
    name, keys = environment_keys(config)
    name = _last_word(keys.pop("env.id", name))
    words = ",".join(f"{_last_word(key)}={value}" for key, value in keys.items())
    if callable(config.env.id or config.env.code) and config.env.name not in plugins.built_in("env"):
        words = identity  # functions of one name may make different environments
    if len(words) > LONGEST_KEYS or not re.fullmatch(r"[\w=,.+-]*", words):
        words = f"{zlib.crc32(words.encode()) % 2**16:04x}"
    return paths.slug(f"{name},{words}" if words else name)


def runs(config: Config, environment: str, folder: str) -> list[str]:
    """For each setting. What differs most comes first, and an algorithm that the `folder` names is left out."""
    varied = [key for key, values in config.grids().items() if len(values) > 1]
    endings = Counter(map(_last_word, varied))
    short = {key: _last_word(key) if endings[_last_word(key)] == 1 else key for key in varied}
    method = paths.slug(config.label or _last_word(config.title()))
    named = re.search(rf"(?<![A-Za-z]){re.escape(method)}(?![A-Za-z])", folder)
    common = [environment] if named else [method, environment]
    names = [
        paths.slug(",".join([*(f"{short[key]}={setting[key]:.6g}" for key in varied), *common]))
        for setting in config.settings()
    ]
    return names if len(set(names)) == len(names) else [f"{k}_{name}" for k, name in enumerate(names)]


def _last_word(name: str) -> str:
    return re.split(r"[.:]", name)[-1]
