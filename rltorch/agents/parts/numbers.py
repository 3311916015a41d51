"""Hyperparameters that act as plain numbers, even where a grid makes them differ from run to run."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from rltorch.agents.parts.blame import users_line
from rltorch.errors import UserError
from rltorch.fuse.trees import tree_leaves, tree_map_only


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
        if func.__name__ in ("__bool__", "__float__", "__int__", "item") and tensors[0].numel() > 1:
            raise UserError(
                f"{users_line()}: this needs one number, and a key of the grid is a tensor with one for each run. "
                "Use torch.where in place of if, and torch in place of math."
            )
        others = [tensor.ndim for tensor in tensors if id(tensor) not in self.numbers]
        if (extra := max(others, default=0) - 1) > 0:
            widen = (slice(None), *[None] * extra)
            args, kwargs = tree_map_only(Tensor, lambda t: t[widen] if id(t) in self.numbers else t, (args, kwargs))
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.ndim == 1 and not any(others):
            self.numbers[id(result)] = result
        return result
