"""Catch each PyTorch call that a step makes on a few example lanes, and add its nodes to a graph.

PyTorch itself works out each result's shape and dtype. Writes to tables are recorded and not made.
"""

import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rltorch.fuse import control, indexing, layout, names, ops, primitives
from rltorch.fuse.bindings import WHOLE_WRITE, Bindings, storage
from rltorch.fuse.composites import COMPOSITES
from rltorch.fuse.trees import tree_leaves, tree_map_only
from rltorch.fuse.unsupported import Unsupported, present_place

# These give the same for any values in their tensor.
METADATA = {
    "shape", "ndim", "dtype", "device", "requires_grad", "is_cuda", "is_cpu", "is_meta", "is_sparse", "layout",
    "itemsize", "len", "size", "dim", "ndimension", "numel", "is_floating_point", "is_complex", "element_size",
    "result_type", "is_contiguous", "hash",
}  # fmt: skip
MADE_LIKE = {"new_zeros", "new_ones", "new_full", "new_tensor", "zeros_like", "ones_like", "full_like"}
VALUES = {"__bool__", "__float__", "__int__", "__index__", "item", "tolist", "is_nonzero", "__contains__"}
RANDOM = re.compile(
    r"rand(n|int|perm|om)?(_like)?|(log_)?normal|bernoulli|multinomial|uniform|poisson|binomial|exponential|geometric"
    r"|cauchy|standard_gamma|sample_dirichlet|gumbel_softmax|rrelu.*|.*dropout.*"
)
# Examples hold any values, and these ops reject some. They are shown this one.
HARMLESS = dict.fromkeys(("gather", "take_along_dim", "scatter", "scatter_add", "one_hot", "index_select", "take"), 0)
HARMLESS |= dict.fromkeys(("div", "floor_divide", "rfloordiv", "remainder", "rmod", "fmod"), 1)


class Tracer(TorchFunctionMode):
    def __init__(self, bindings: Bindings, rehearse: bool) -> None:
        super().__init__()
        self.bindings, self.graph = bindings, bindings.graph
        self.rehearse = rehearse  # whether to run each body twice, which shows up any state that it keeps
        self.refusal: Unsupported | None = None

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        place = self.graph.place
        with self:
            result = function(*args)
        if self.refusal is not None:  # the function caught it
            raise self.refusal
        self.graph.place = place
        return result

    def call_body(self, function: Callable[..., Any], *args: Any) -> Any:
        if self.rehearse:
            with self.graph.branch(), self.bindings.scope():
                self.call(function, *args)
        return self.call(function, *args)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, in_place = names.name_of(func)
        if name in METADATA:
            return func(*args, **kwargs or {})
        try:
            self.graph.place = present_place()
            return self.dispatch(func, name, in_place, args, kwargs or {})
        except Unsupported as refusal:
            self.refusal = refusal
            raise

    def dispatch(self, func: Any, name: str, in_place: bool, args: Any, kwargs: Any) -> Any:
        bindings = self.bindings
        if func is primitives.rarely:
            return control.rarely(self, *args)
        if func is primitives.repeat:
            return control.repeat(self, *args)
        if func in (primitives.store, primitives.accumulate):
            return indexing.write(bindings, name, *args)
        if RANDOM.fullmatch(name):
            raise Unsupported(f"the op {name}, which draws from PyTorch's generator")
        if name in ("numpy", "array", "dlpack", "set") or kwargs.get("out") is not None:
            raise Unsupported("`out=`" if "out" in kwargs else f"access to a tensor's memory by {func.__name__}")

        if name in MADE_LIKE:
            return self.made_like(func, name, args, kwargs)

        if name in ("to", "expand_as", "view_as", "reshape_as") and args[0] not in bindings:
            return self.constant(func, False, _tensors(args[:1]), args, kwargs)  # the other tensor only lends its form
        in_place = in_place or name == "setitem" or kwargs.get("inplace", False)
        tensors = _tensors([*args, *kwargs.values()])
        if not sum(tensor in bindings for tensor in tensors):
            return self.constant(func, in_place, tensors, args, kwargs)
        if func.__name__ in VALUES:
            raise Unsupported("Python code that depends on a tensor's value")
        if name == "getitem":
            return layout.pick(bindings, *args) if args[0] in bindings else indexing.load(bindings, *args)
        if name == "setitem" and args[0] not in bindings and not bindings.is_temporary(args[0]):
            return indexing.write(bindings, "store", *args)
        if name == "setitem":
            return layout.assign(bindings, *args)
        if in_place:
            return self.in_place(func, name, *args, **kwargs)
        return self.compute(func, name, args, kwargs)

    def made_like(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """A new tensor, which takes no values from the first argument."""
        bindings, fills = self.bindings, _tensors([*args[1:], *kwargs.values()])
        if any(fill in bindings for fill in fills):
            raise Unsupported(f"{name} with a value that differs between the elements of the batch")
        result = self.constant(func, False, fills, args, kwargs)
        if name.endswith("like") and args[0] in bindings:
            bindings.make_writable(result)
        return result

    def constant(self, func: Any, in_place: bool, tensors: list[Tensor], args: Any, kwargs: Any) -> Any:
        """Run an op that involves no lane. Its result is taken to be the same in every step."""
        bindings = self.bindings
        if in_place and not all(map(bindings.is_temporary, _tensors([args[0] if args else tensors[0]]))):
            raise Unsupported(WHOLE_WRITE)
        result = func(*args, **kwargs)
        sources, results = set(map(storage, tensors)), _tensors([result])
        for tensor in results:
            if storage(tensor) not in sources or storage(tensor) in bindings.temporaries:
                bindings.temporaries.setdefault(storage(tensor), []).append(tensor)
        views = set(map(storage, results)) if not in_place else set()
        bindings.constants += [(tensor, self.graph.place) for tensor in tensors if storage(tensor) not in views]
        return result

    def compute(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name == "view" and isinstance(args[-1], torch.dtype):
            name = "bitcast"
        if name not in ops.RULES and name not in COMPOSITES and name not in layout.MOVES:
            raise Unsupported(f"the op {name}")
        result = self.on_examples(func, name, args, kwargs)
        results = _tensors([result])
        if func is Tensor.where:
            args = (args[1], args[0], *args[2:])
        nodes = self.lower(func, name, results[0], args, kwargs)
        for tensor, array in zip(
            results, [nodes] if isinstance(nodes, np.ndarray) else tree_leaves(nodes), strict=True
        ):
            self.bindings.bind(tensor, ops.cast(self.graph, tensor.dtype, array))
        return result

    def lower(self, func: Any, name: str, result: Tensor, args: Any, kwargs: Any) -> Any:
        if name in layout.MOVES:
            return layout.moved(self.bindings, func, args, kwargs)
        if name in COMPOSITES:
            found = self.call(_checked(name, COMPOSITES[name], args, kwargs))
            if found is not NotImplemented:
                return self.bindings.lane(found)
        if name == "to":  # the result has told us all that the other arguments say
            args, kwargs = args[:1], {}
        operand = partial(self.bindings.operand, ndim=result.ndim)
        args = [operand(x) if isinstance(x, Tensor) else x for x in args]
        kwargs = {key: operand(x) if isinstance(x, Tensor) else x for key, x in kwargs.items()}
        return _checked(name, ops.RULES[name], (self.graph, result.dtype, *args), kwargs)()

    def on_examples(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name in HARMLESS:

            def harmless(tensor: Tensor) -> Tensor:
                return torch.full_like(tensor, HARMLESS[name]) if tensor in self.bindings else tensor

            args, kwargs = tree_map_only(Tensor, harmless, (args, kwargs))
        if name == "one_hot" and kwargs.get("num_classes", args[-1] if len(args) > 1 else -1) == -1:
            raise Unsupported("one_hot without num_classes")
        try:
            return func(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            raise Unsupported(f"{name}, which fails on a batch of {self.bindings.lanes}: {error}") from error

    def in_place(self, func: Any, name: str, target: Tensor, *args: Any, inplace: bool = True, **kwargs: Any) -> Tensor:
        self.bindings.make_writable(target)
        if name in ("copy", "fill", "zero"):
            result = args[0] if args else 0
        elif method := names.out_of_place(func):
            result = self.call(partial(method, target, *args, **kwargs))
            if name in layout.MOVES or result.shape != target.shape or not torch.can_cast(result.dtype, target.dtype):
                raise Unsupported(f"the in-place op {name}_, whose result does not fit its tensor")
        else:
            raise Unsupported(f"the in-place op {name}_")
        self.bindings.overwrite(
            target, self.bindings.operand(result, target.ndim) if torch.is_tensor(result) else result
        )
        return target


def _tensors(values: Any) -> list[Tensor]:
    """The tensors among arguments or results. This runs for every call, and is quicker than `tree_leaves`."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += _tensors(value)
        elif isinstance(value, slice):
            found += _tensors((value.start, value.stop, value.step))
    return found


_signature = cache(inspect.signature)


def _checked(name: str, rule: Callable[..., Any], args: Any, kwargs: Any) -> Callable[[], Any]:
    """The call of a rule, refused if it has an argument that the rule would not honour."""
    kwargs = {names.KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    try:
        _signature(rule).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported(f"the op {name} with these arguments") from None
    return partial(rule, *args, **kwargs)
