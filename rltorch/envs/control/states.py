"""An environment's state as the user writes it, and as the columns of [batch] that a compiled loop carries."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltorch.envs.control.numbering import split
from rltorch.errors import UserError
from rltorch.fuse.trees import keystr, tree_flatten_with_path, tree_unflatten


class Part(NamedTuple):
    """One tensor of a state."""

    shape: tuple[int, ...]  # after the batch
    dtype: torch.dtype
    constant: bool  # whether `reset` gives it with no batch dimension
    columns: list[str]


class StateForm:
    """`name` is the environment's, for errors. `like` is any tensor of shape [batch]."""

    def __init__(self, name: str, start: Any, like: Tensor) -> None:
        self.name = name
        self.tree = tree_flatten_with_path(start)[1]
        self.parts: dict[str, Part] = {}
        for path, leaf in _by_path(start).items():
            x = leaf if isinstance(leaf, Tensor) else batched(f"The {path} that {name}.reset returns", leaf, like)
            constant = x.shape[:1] != like.shape
            shape = tuple(x.shape if constant else x.shape[1:])
            columns = [f"{path}/{k}" for k in range(np.prod(shape, dtype=int))]
            self.parts[path] = Part(shape, x.dtype, constant, columns)

    def widen(self, state: Any, like: Tensor) -> bool:
        """Take on dtypes that hold this state from `step` too, as where a start of 0 moves by 0.5. Were any new?"""
        before = dict(self.parts)
        for path, x in self._tensors("step", state, like).items():
            self.parts[path] = before[path]._replace(dtype=torch.promote_types(before[path].dtype, x.dtype))
        return self.parts != before

    def columns(self, method: str, state: Any, like: Tensor) -> dict[str, Tensor]:
        columns: dict[str, Tensor] = {}
        for path, x in self._tensors(method, state, like).items():
            part = self.parts[path]
            columns.update(zip(part.columns, split(x.to(part.dtype)), strict=True))
        return columns

    def state(self, columns: dict[str, Tensor]) -> Any:
        """Of new tensors, which the user's code may change in place."""
        leaves = [
            torch.stack([columns[name] for name in part.columns], 1).reshape(-1, *part.shape)
            if part.shape
            else columns[part.columns[0]].clone()
            for part in self.parts.values()
        ]
        return tree_unflatten(leaves, self.tree)

    def _tensors(self, method: str, state: Any, like: Tensor) -> dict[str, Tensor]:
        leaves = _by_path(state)
        if leaves.keys() != self.parts.keys():
            raise UserError(
                f"{self.name}.{method} returns {', '.join(leaves)}, and a state began as {', '.join(self.parts)}. "
                "Give every state the same form."
            )
        tensors = {}
        for path, part in self.parts.items():
            leaf = leaves[path]
            if method == "reset" and part.constant:
                leaf = leaf.to(like.device).expand(len(like), *leaf.shape)
            tensors[path] = batched(f"The {path} that {self.name}.{method} returns", leaf, like, part.shape)
        return tensors


def _by_path(state: Any) -> dict[str, Any]:
    return {f"state{keystr(path)}": leaf for path, leaf in tree_flatten_with_path(state)[0]}


def batched(what: str, value: Any, like: Tensor, shape: tuple[int, ...] | None = ()) -> Tensor:
    """A number or a tensor, as a tensor of [batch, *shape]. With no `shape`, any will do after the batch."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | float) and not shape:
        dtype = {bool: torch.bool, float: torch.float32}.get(type(value), torch.int64)
        return torch.full_like(like, value, dtype=dtype)
    found = f"is a {type(value).__name__}"
    if isinstance(value, Tensor):
        if not value.ndim and not shape:
            return value.to(like.device).expand(len(like))
        if value.shape[:1] == like.shape and shape in (None, tuple(value.shape[1:])):
            return value
        found = f"has shape [{', '.join('batch' if size == len(like) else str(size) for size in value.shape)}]"
    wanted = ["batch", *(["..."] if shape is None else map(str, shape))]
    raise UserError(f"{what} {found}. It must be a tensor of shape [{', '.join(wanted)}].")
