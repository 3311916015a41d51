"""The command that repeats a run."""

import re
import shlex
from typing import Any

from rltorch.config import imports
from rltorch.config.hydra_internals import parse, quoted
from rltorch.config.overrides import Values


def command(given: Values) -> str:
    """For a shell, unless a value exists only in Python. Then it is a call, with ... for what to pass again."""
    texts = {key: _text(value) for key, value in given.items()}
    if None not in texts.values():
        return shlex.join(["rltorch", *(f"{key}={text}" for key, text in texts.items())])
    if given.get("env") == "mdp" or (given.get("env") == "gym" and callable(given.get("env.id"))):
        source = "env.mdp" if given["env"] == "mdp" else "env.id"
        given = {key: value for key, value in given.items() if key != source} | {"env": given[source]}
    items = ", ".join(f"{key!r}: {_python(value)}" for key, value in given.items())
    return f"rltorch.train(**{{{items}}})"


def _python(value: Any) -> str:
    if _text(value) is not None:
        return repr(value)
    name = imports.name_of(value).rpartition(".")[2]
    return name if isinstance(value, type) else "..."


def _text(value: Any) -> str | None:
    """In Hydra's grammar."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if isinstance(value, str):
        is_bare = re.fullmatch(r"[\w./:-]+", value, re.ASCII) and parse(f"key={value}").value() == value
        return value if is_bare else quoted(value)
    if isinstance(value, list | tuple):
        items = [_text(item) for item in value]
        return None if None in items else f"[{','.join(map(str, items))}]"
    if isinstance(value, dict):
        items = [_text(item) for item in value.values()]
        return None if None in items else "{" + ",".join(map("{}:{}".format, value, items)) + "}"
    return None


def words(keys: Values) -> str:
    return " ".join(f"{key}={_text(value)}" for key, value in keys.items())
