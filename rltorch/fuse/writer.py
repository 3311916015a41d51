"""A small writer of LLVM IR text. A value is a string that carries its type: `<8 x i32> %v3`."""

import itertools
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager

import torch

LIKELY = '!prof !{!"branch_weights", i32 1000, i32 1}'
UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 50}'
TYPES = {torch.bool: "i1", torch.int32: "i32", torch.int64: "i64", torch.float32: "float", torch.float64: "double"}


def type_of(value: str) -> str:
    return value.rpartition(" ")[0]


def name_of(value: str) -> str:
    return value.rpartition(" ")[2]


def vector(count: int, element: str) -> str:
    return f"<{count} x {element}>"


def shape_of(value: str) -> tuple[int, str]:
    count, _, element = type_of(value).strip("<>").split()
    return int(count), element


class Writer:
    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.flags: dict[str, str] = {}  # for each vector of integers that was made from flags, those flags
        self._serial = itertools.count()
        self._made: dict[Hashable, str] = {}
        self._exits: list[str] = []  # the label after each open loop

    def once(self, key: Hashable, make: Callable[[], str]) -> str:
        """`make()`, unless every path to here has already made the value of this key."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @contextmanager
    def _sometimes(self) -> Iterator[None]:
        made, self._made = self._made, dict(self._made)
        yield
        self._made = made

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, kind: str, instruction: str) -> str:
        name = f"%v{next(self._serial)}"
        self.do(f"{name} = {instruction}")
        return f"{kind} {name}"

    def variable(self, kind: str, align: int = 8) -> str:
        name = f"%v{next(self._serial)}"
        self.entry.append(f"{name} = alloca {kind}, align {align}")
        return f"ptr {name}"

    def splat(self, count: int, dtype: torch.dtype, value: float) -> str:
        element = TYPES[dtype]
        text = f"0x{struct.pack('>d', value).hex()}" if dtype.is_floating_point else int(value)
        return f"{vector(count, element)} splat({element}\t{text})"  # no space, so it stays one name

    def binary(self, op: str, x: str, y: str | int) -> str:
        return self.let(type_of(x), f"{op} {x}, {name_of(str(y))}")

    def convert(self, op: str, x: str, kind: str) -> str:
        if type_of(x) == kind:
            return x
        converted = self.let(kind, f"{op} {x} to {kind}")
        if op == "zext" and type_of(x).endswith(" i1>"):
            self.flags[converted] = x
        return converted

    def call(self, kind: str, function: str, *args: str) -> str:
        self.declarations[f"declare {kind} @{function}({', '.join(map(type_of, args))})"] = None
        return self.let(kind, f"call {kind} @{function}({', '.join(args)})")

    def intrinsic(self, name: str, x: str, *rest: str) -> str:
        count, element = shape_of(x)
        suffix = {"float": "f32", "double": "f64"}.get(element, element)
        return self.call(type_of(x), f"llvm.{name}.v{count}{suffix}", x, *rest)

    def smaller(self, x: str, y: str) -> str:
        return self.call(type_of(x), f"llvm.smin.{type_of(x)}", x, y)

    def select(self, mask: str, x: str, y: str) -> str:
        return self.let(type_of(x), f"select {mask}, {x}, {y}")

    def compare(self, test: str, x: str, y: str) -> str:
        return self.let(vector(shape_of(x)[0], "i1"), f"{test} {x}, {name_of(y)}")

    def assemble(self, scalars: list[str]) -> str:
        kind = vector(len(scalars), type_of(scalars[0]))
        whole = f"{kind} poison"
        for lane, scalar in enumerate(scalars):
            whole = self.let(kind, f"insertelement {whole}, {scalar}, i32 {lane}")
        return whole

    def broadcast(self, scalar: str, count: int) -> str:
        one = self.assemble([scalar])
        return one if count == 1 else self.shuffle(one, one, [0] * count)

    def shuffle(self, x: str, y: str, picks: Iterable[int]) -> str:
        indices = [f"i32 {pick}" for pick in picks]
        kind = vector(len(indices), shape_of(x)[1])
        return self.let(kind, f"shufflevector {x}, {y}, {vector(len(indices), 'i32')} <{', '.join(indices)}>")

    def element(self, x: str, lane: int) -> str:
        return self.let(shape_of(x)[1], f"extractelement {x}, i32 {lane}")

    def offset(self, pointer: str, element: str, index: str | int) -> str:
        index = f"i64 {index}" if isinstance(index, int) else index
        return self.let(type_of(pointer), f"getelementptr {element}, {pointer}, {index}")

    def load(self, kind: str, pointer: str) -> str:
        return self.let(kind, f"load {kind}, {pointer}, align {_alignment(kind)}")

    def store(self, value: str, pointer: str, volatile: bool = False) -> None:
        self.do(f"store {'volatile ' * volatile}{value}, {pointer}, align {_alignment(type_of(value))}")

    @contextmanager
    def when(self, condition: str, unlikely: bool = False) -> Iterator[None]:
        body, after = f"b{next(self._serial)}", f"b{next(self._serial)}"
        weights = f", {UNLIKELY}" if unlikely else ""
        self.do(f"br {condition}, label %{body}, label %{after}{weights}\n{body}:")
        with self._sometimes():
            yield
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def forever(self) -> Iterator[None]:
        head = f"b{next(self._serial)}"
        self._exits.append(f"b{next(self._serial)}")
        self.do(f"br label %{head}\n{head}:")
        with self._sometimes():
            yield
        self.do(f"br label %{head}\n{self._exits.pop()}:")

    def leave(self, condition: str) -> None:
        """`if condition: break`"""
        rest = f"b{next(self._serial)}"
        self.do(f"br {condition}, label %{self._exits[-1]}, label %{rest}\n{rest}:")

    @contextmanager
    def loop(self, start: str, stop: str, stride: str) -> Iterator[str]:
        """`for i in range(start, stop, stride)`"""
        counter = self.variable(type_of(start))
        self.store(start, counter)
        with self.forever():
            i = self.load(type_of(start), counter)
            self.leave(self.let("i1", f"icmp sge {i}, {name_of(stop)}"))
            yield i
            self.store(self.binary("add", i, stride), counter)

    @contextmanager
    def set_bits(self, bits: str) -> Iterator[str]:
        """A loop over the positions of an i64's ones, from the lowest."""
        remaining = self.variable("i64")
        self.store(bits, remaining)
        with self.forever():
            bits = self.load("i64", remaining)
            self.leave(self.let("i1", f"icmp eq {bits}, 0"))
            yield self.call("i64", "llvm.cttz.i64", bits, "i1 true")
            self.store(self.binary("and", bits, self.binary("sub", bits, 1)), remaining)

    def function(self, header: str) -> str:
        return "\n".join([header + " {", *self.entry, *self.lines, "ret void\n}", *self.declarations])


def _alignment(kind: str) -> int:
    """That of one element: rows begin anywhere in a table."""
    element = kind.strip("<>").split()[-1]
    return {"i1": 1, "i8": 1, "i32": 4, "float": 4}.get(element, 8)
