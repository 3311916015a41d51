"""A user's one-line target: what it sees, and checks for the usual mistakes."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rltorch.agents.parts.explore import Behaviour, EpsilonGreedy
from rltorch.agents.parts.numbers import AsNumbers
from rltorch.config import checks, imports
from rltorch.errors import UserError
from rltorch.fuse.rng import Draws, Random


def named_numbers(value: Any) -> dict[str, checks.Grid]:
    named = checks.a(dict, "named numbers, as in +algo.params.beta=2")(value)
    return {name: checks.grid(checks.number())(each) for name, each in named.items()}


class Params(dict[str, Tensor]):
    """Each of `algo.params`, by item or by attribute."""

    def __missing__(self, name: str) -> Tensor:
        raise UserError(f"The rule reads params.{name}, which is not set. Add +algo.params.{name}=NUMBER.")

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


class NextState:
    """A batch of next states, as a rule sees them."""

    def __init__(self, q: Tensor, behaviour: Behaviour, params: dict[str, Tensor], draw: Callable[[], Tensor]) -> None:
        self.q = q  # [batch, actions]: action values, -inf where illegal
        self.params = Params({name: torch.ones_like(q[:, 0]) * number for name, number in params.items()})
        self._behaviour, self._draw = behaviour, draw

    @property
    def legal(self) -> Tensor:
        """[batch, actions]"""
        return self.q > -math.inf

    @property
    def probs(self) -> Tensor:
        """[batch, actions]: the behaviour policy."""
        return self._behaviour.probs()

    @property
    def action(self) -> Tensor:
        """[batch]: a draw from `probs`. If a rule looks at it, the agent goes on to take it."""
        if (action := self._draw()) is None:
            raise UserError("The rule reads nxt.action on some calls and not on others. Read it on every call.")
        return action.long()


class Rule:
    def __init__(self, source: Any, actions: int, params: Iterable[str]) -> None:
        self.name, self.function, self.params = imports.name_of(source), source, list(params)
        if isinstance(source, str):
            module, _, function = source.replace(":", ".").rpartition(".")
            if not module:
                raise UserError(
                    f"algo.bootstrap={source} must be module.function, as in rules.{source} for a function in rules.py."
                )
            self.function = imports.load(module, function, "algo.bootstrap")
        # This batch is longer than a row, so a wrong shape cannot pass.
        self.examples = Random(Draws(torch.arange((actions + 1) * actions).int())).normal().view(-1, actions)

    def __call__(self, nxt: NextState) -> Tensor:
        with AsNumbers(nxt.params.values()):
            value = self.function(nxt)
        if isinstance(value, Tensor) and value.shape == nxt.q.shape[:1] and value.is_floating_point():
            return value.to(torch.float32)
        found = f"a {type(value).__name__}"
        if isinstance(value, Tensor):
            found = f"{value.dtype} of shape {list(value.shape)}"
        raise UserError(
            f"{self.name} returned {found} for q of shape {list(nxt.q.shape)}. "
            "It must return one float for each next state, shape [batch], as nxt.q.amax(-1) does."
        )

    def reads_action(self) -> bool:
        return self._try(self.examples)[1]

    def heeds_illegal(self) -> bool:
        """Whether one more action, an illegal one, changes what the rule returns."""
        try:
            widened, _ = self._try(pad(self.examples, (0, 1), value=-math.inf))
        except (RuntimeError, IndexError, UserError):  # the rule is made for just so many actions
            return False
        return not torch.allclose(widened, self._try(self.examples)[0], rtol=1e-3, atol=1e-4)

    def _try(self, q: Tensor) -> tuple[Tensor, bool]:
        """What the rule returns, and whether it read the action."""
        draws: list[Tensor] = []

        def draw() -> Tensor:
            draws.append(q.argmax(-1))
            return draws[-1]

        behaviour = EpsilonGreedy(q, q > -math.inf, torch.tensor(0.3))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return self(NextState(q, behaviour, dict.fromkeys(self.params, torch.tensor(0.7)), draw)), bool(draws)
