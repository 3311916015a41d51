from collections.abc import Callable
from typing import Annotated, Any

from rltorch.agents.parts.agent import Agent
from rltorch.config import checks


def _parameters(value: Any) -> dict[str, checks.Grid]:
    named = checks.a(dict, "named numbers, as in +algo.params.beta=2")(value)
    return {name: checks.grid(checks.number())(each) for name, each in named.items()}


class Custom(Agent):
    bootstrap: Annotated[Any, checks.a(str | Callable, "a function, as in algo.bootstrap=module.function")] = ""
    params: Annotated[dict[str, Any], _parameters] = {}  # noqa: RUF012
