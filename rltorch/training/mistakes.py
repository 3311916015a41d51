"""Naming the mistakes that come of writing for one run what works on a batch."""

import difflib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from rltorch.agents.parts import Agent
from rltorch.agents.parts.blame import OURS, users_line
from rltorch.errors import UserError, out_of_memory
from rltorch.fuse.python_state import names_in

HINTS = {  # by what PyTorch or Python says
    "Boolean value of Tensor": "Each run has its own value: use torch.where for if, and .amax(-1) for max().",
    "only one element tensors": "Each run has its own value: use torch, not math or float().",
    "converted to an index": "Use .amax(-1) for the greatest value, and rltorch.repeat for a loop over a tensor.",
    "one_hot is only applicable": "States and actions are int32: add .long().",
    "must match the size of tensor": "Put [:, None] after a [batch] value that meets a row of [batch, actions].",
    "'Array'": "An Array is used through its cells, or if it has no shape through .value.",
    "'Values'": "A table is used through its rows and cells, as in self.Q[state].",
}
HOOKS = [name for name, method in vars(Agent).items() if isinstance(method, FunctionType) and name[0] != "_"]


@contextmanager
def explained() -> Iterator[None]:
    """An error in the user's code becomes a line with its place and a hint. Python shows the first as its cause."""
    try:
        with _RowsIndexedTwice():
            yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [f for f in frames if not f.filename.startswith(OURS) and "contextlib" not in f.filename]
        if not theirs or out_of_memory(error):
            raise
        said = str(error).partition("\n")[0].removesuffix(".")
        hint = next((hint for words, hint in HINTS.items() if words in said), "")
        place = f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}"
        raise UserError(f"{place}: {type(error).__name__}: {said}. {hint}".strip()) from error


class _RowsIndexedTwice(TorchFunctionMode):
    """`N[s][a]` would pick runs and not actions, and a write to it would be lost."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.__getitem__, Tensor.__setitem__) and (name := getattr(args[0], "table_name", None)):
            index = args[1]
            if isinstance(index, int) or (isinstance(index, Tensor) and index.ndim == 1 and index.dtype.itemsize > 1):
                raise UserError(
                    f"{users_line()}: write {name}[s, a], not {name}[s][a]. A row's first index is the run."
                )
        return func(*args, **kwargs or {})


def check_spelling(agent: type[Agent]) -> None:
    """A method that nothing calls, and whose name is nearly one of ours, was meant to be that one."""
    methods = {
        name: method
        for base in agent.__mro__[: agent.__mro__.index(Agent)]
        for name, method in vars(base).items()
        if isinstance(method, FunctionType)
    }
    called = {name for method in methods.values() for name in names_in(method.__code__)}
    for name in methods.keys() - called - set(HOOKS):
        for meant in difflib.get_close_matches(name, [hook for hook in HOOKS if hook not in methods], 1, 0.85):
            raise UserError(f"Nothing calls {agent.__name__}.{name}. Did you mean {meant}?")
