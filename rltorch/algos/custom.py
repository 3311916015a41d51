"""A user's own target: given parameters that act as plain numbers, and checked for the usual mistakes."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rltorch.algos.explore import EpsilonGreedy
from rltorch.algos.targets import NextState, Params, Target
from rltorch.config import imports
from rltorch.errors import UserError
from rltorch.fuse import rng


class AsNumbers(TorchFunctionMode):
    """In a grid, a parameter is a [batch] tensor. This lets it meet [batch, actions] ones as a number would.

    So does anything computed from parameters alone, such as `1 - weight`.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__()
        self.numbers = {id(tensor): tensor for tensor in parameters}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if not any(id(tensor) in self.numbers for tensor in tensors):
            return func(*args, **kwargs or {})
        others = [tensor.ndim for tensor in tensors if id(tensor) not in self.numbers]
        if (extra := max(others, default=0) - 1) > 0:
            widen = (slice(None), *[None] * extra)
            args, kwargs = tree_map_only(Tensor, lambda t: t[widen] if id(t) in self.numbers else t, (args, kwargs))
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.ndim == 1 and not any(others):
            self.numbers[id(result)] = result
        return result


def load(rule: str | Target) -> Target:
    """From a function, or its name as `module.function`."""
    if not isinstance(rule, str):
        return checked(rule, imports.name_of(rule))
    module, _, function = rule.replace(":", ".").rpartition(".")
    if not module:
        raise UserError(
            f"algo.bootstrap={rule} must be module.function, as in rules.{rule} for a function in rules.py."
        )
    return checked(imports.load(module, function, "algo.bootstrap"), rule)


def _probe(target: Target, q: Tensor, params: Iterable[str]) -> Tensor:
    batch = len(q)
    numbers = Params({name: torch.full((batch,), 0.7) for name in params})
    behaviour = EpsilonGreedy(q, q > -torch.inf, torch.full((batch,), 0.3))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return target(NextState(q, q, q, numbers, behaviour, rng.Draws(torch.arange(batch, dtype=torch.int32))))


def _some_values(actions: int) -> Tensor:
    """The batch has an odd size, so a wrong shape cannot pass."""
    draws = rng.Draws(torch.arange((actions + 1) * actions, dtype=torch.int32))
    return draws.bits(rng.Purpose.NOISE).normal().view(-1, actions)


def checksum(target: Target, actions: int, params: Iterable[str]) -> str:
    """Tells apart rules of one name, by their outputs on values that are small, far below 0 and far above."""
    q = _some_values(actions)
    values = torch.cat([_probe(target, x, params)[:8] for x in (q, 100 * q - 1e4, 100 * q + 1e4)])
    return hashlib.sha256(" ".join(f"{x:.3g}" for x in values.tolist()).encode()).hexdigest()[:6]


def heeds_illegal(target: Target, actions: int, params: Iterable[str]) -> bool:
    """Whether one more action, an illegal one, changes what the rule returns."""
    q = _some_values(actions)
    try:
        widened = _probe(target, pad(q, (0, 1), value=-torch.inf), params)
    except (RuntimeError, IndexError, UserError):  # the rule is made for just so many actions
        return False
    return not torch.allclose(widened, _probe(target, q, params), rtol=1e-3, atol=1e-4)


def checked(rule: Callable[[NextState], object], name: str) -> Target:
    def target(nxt: NextState) -> Tensor:
        with AsNumbers(nxt.params.values()):
            value = rule(nxt)
        if not isinstance(value, Tensor) or value.shape != nxt.q.shape[:1] or not value.is_floating_point():
            found = (
                f"{value.dtype} of shape {list(value.shape)}"
                if isinstance(value, Tensor)
                else f"a {type(value).__name__}"
            )
            raise UserError(
                f"{name} returned {found} for q of shape {list(nxt.q.shape)}. "
                "It must return one float for each next state, shape [batch], as nxt.q.amax(-1) does."
            )
        return value.to(torch.float32)

    return target
