"""Agents and tasks: each is one file, ours or the user's, and declares its own keys.

An agent's keys are its annotated class attributes, and a task's are its function's arguments.
"""

import ast
import importlib
import inspect
import re
import types
import typing
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from rltorch.config import checks, imports
from rltorch.config.checks import Check
from rltorch.errors import UserError

PACKAGE = Path(__file__).resolve().parent.parent
HOMES = {"algo": "agents", "env": "envs/tasks"}


class Field(NamedTuple):
    check: Check
    default: Any  # None if there is none
    optional: bool


@cache
def built_in(group: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((PACKAGE / HOMES[group]).glob("[!_]*.py"))}


def find(group: str, name: Any) -> Any:
    """The class of an agent, or the function of a task: built in, named as module:attribute, or itself."""
    if not isinstance(name, str):
        return name
    if ":" in name:
        module, _, attribute = name.partition(":")
        return imports.load(module, attribute, group)
    if name not in built_in(group):
        return None
    home = importlib.import_module(f"rltorch.{HOMES[group].replace('/', '.')}.{name}")
    return getattr(home, _definition(group, name).name)


def name_of(thing: Any) -> str:
    """The name that `find` takes."""
    if isinstance(thing, str):
        return thing
    module, _, attribute = imports.name_of(thing).rpartition(".")
    home, _, file = module.rpartition(".")
    return file if home == "rltorch.agents" else f"{module}:{attribute}"


def fields(code: Any) -> dict[str, Field]:
    """An agent's float may form a grid. A task's may not, since each value is another problem."""
    if code is None:
        return {}
    hints = typing.get_type_hints(code, include_extras=True) if hasattr(code, "__annotations__") else {}
    if isinstance(code, type):
        reserved = {name for base in code.__mro__ for name in vars(base).get("RESERVED", ())}
        defaults = {
            name: getattr(code, name)
            for name, hint in hints.items()
            if hasattr(code, name) and name not in reserved and ClassVar not in (hint, typing.get_origin(hint))
        }
    else:
        parameters = inspect.signature(code).parameters
        defaults = {name: parameters[name].default for name in parameters if name != "seed"}  # which rltorch supplies
    return {
        name: Field(
            _check(hints.get(name, Any), grids=isinstance(code, type)),
            None if default is inspect.Parameter.empty else default,
            optional=default is None,
        )
        for name, default in defaults.items()
    }


def _check(hint: Any, grids: bool) -> Check:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType) and len(kinds := set(arguments) - {type(None)}) == 1:
        return _check(kinds.pop(), grids)
    if origin is Literal:
        return checks.one_of(*arguments)
    plain: dict[Any, Check] = {
        float: checks.number(),
        int: checks.whole(-checks.MAX_STEPS),
        bool: checks.a(bool, "true or false"),
        str: checks.a(str, "text"),
    }
    kind, check = arguments[:2] if origin is Annotated else (hint, plain.get(hint, lambda value: value))
    return checks.grid(check) if grids and kind is float else check


def described(group: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each built-in one's name, summary and keys, from its source: importing it would take seconds."""
    for name, path in built_in(group).items():
        definition = _definition(group, name)
        about = ast.get_docstring(definition) or ast.get_docstring(_parsed(path)) or ""
        yield name, about.partition("\n")[0], [f"{group}.{key}" for key in _keys(definition, path).values()]


@cache
def _parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_text(encoding="utf-8"))


def _definition(group: str, name: str) -> ast.ClassDef | ast.FunctionDef:
    """A task's `build`, or the last class in an agent's file."""
    for node in reversed(_parsed(built_in(group)[name]).body):
        if isinstance(node, ast.ClassDef if group == "algo" else ast.FunctionDef) and (
            group == "algo" or node.name == "build"
        ):
            return node
    raise UserError(f"{built_in(group)[name]} defines no {'class' if group == 'algo' else 'function build'}.")


def _keys(definition: ast.ClassDef | ast.FunctionDef, path: Path) -> dict[str, str]:
    """By name: `name=default`, and the comment on its line."""
    keys: dict[str, str] = {}
    declared: list[tuple[str, ast.expr | None, int]]
    if isinstance(definition, ast.FunctionDef):
        arguments = definition.args.args
        defaults = [None] * (len(arguments) - len(definition.args.defaults)) + definition.args.defaults
        declared = [(arg.arg, default, arg.lineno) for arg, default in zip(arguments, defaults, strict=True)]
        declared = [entry for entry in declared if entry[0] != "seed"]
    else:
        bases = {ast.unparse(base) for base in definition.bases} - {"Agent"}
        for other in (PACKAGE / HOMES["algo"]).rglob("*.py") if bases else ():
            for node in _parsed(other).body:
                if isinstance(node, ast.ClassDef) and node.name in bases:
                    keys |= _keys(node, other)
        declared = [
            (ast.unparse(node.target), node.value, node.lineno)
            for node in definition.body
            if isinstance(node, ast.AnnAssign) and node.value and "ClassVar" not in ast.unparse(node.annotation)
        ]
    lines = path.read_text(encoding="utf-8").splitlines()
    for name, default, line in declared:
        value = re.sub(r"[' ]", "", ast.unparse(default)).replace("None", "null") if default else ""
        comment = lines[line - 1].split("  # noqa")[0].partition("  # ")[2]
        keys[name] = f"{name + '=' + value:22} {comment}".rstrip()
    return keys
