"""Reading `key=value` words in Hydra's grammar, and writing words that it and a shell can read."""

import os
import re
import shlex
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from hydra.errors import HydraException

from rltorch.config import hydra_internals
from rltorch.config.hydra_internals import Override, quoted
from rltorch.config.schema import OPEN, SECTIONS
from rltorch.errors import UserError

Values = dict[str, Any]  # by dotted key

FOLDERS = ("out", "resume", "repeat", "hydra.run.dir", "hydra.sweep.dir")
PATHS = (*FOLDERS, "init", "env.path")
HYDRA_LOCK = threading.RLock()  # its parser and its registries are not made for threads


def parse(words: Iterable[str]) -> list[Override]:
    with HYDRA_LOCK:
        return [_parse(word) for word in words]


def _parse(word: str) -> Override:
    """Paths and plain text need no quotes, even where Hydra's grammar would ask for them."""
    prefix, equals, text = word.partition("=")
    key = prefix.lstrip("+")
    try:
        override = hydra_internals.parse(word)
        if key not in FOLDERS or not _misread(override, text):
            return override
    except HydraException:
        syntax = r"^['\"]" if key in PATHS else r"[\[\]{},'\"]|^\w+\("
        if not equals or not re.fullmatch(r"[\w./@]+", key, re.ASCII) or re.search(syntax, text):
            raise UserError(
                f"Cannot read {word}. Write key=value, with quotes round text that holds odd characters: "
                """'key="a, b"', or 'key=["S.#","..G"]' for a list."""
            ) from None
    return hydra_internals.parse(f"{prefix}={quoted(text)}")


def _misread(override: Override, text: str) -> bool:
    """Whether a folder's name, such as 007 or a,b, was taken for something else."""
    if override.is_sweep_override():
        return os.path.exists(text)
    return not isinstance(override.value(), str | None)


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


def printable(key: str, path: os.PathLike[str]) -> str:
    """`key=path`, ready to paste into a command."""
    text = os.fspath(path)
    if re.fullmatch(r"[\w./-]+", text, re.ASCII) and text != "null":
        return f"{key}={text}"
    if os.name == "nt":  # whose shells know only double quotes
        return f"\"{key}='{text}'\""
    return shlex.quote(f"{key}={quoted(text)}")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Values:
    """Nested keys as dotted ones. A section's `name` stands under the section's own key."""
    flat: Values = {}
    for name, value in tree.items():
        key = prefix[:-1] if name == "name" and prefix[:-1] in SECTIONS else f"{prefix}{name}"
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
