"""The LLVM instructions for each arithmetic node."""

import torch

from rltorch.fuse.nodes import Node
from rltorch.fuse.writer import TYPES, Writer, shape_of, vector

# Each operation's instruction on floats and on integers.
BINARY = {
    "add": ("fadd", "add"), "sub": ("fsub", "sub"), "mul": ("fmul", "mul"), "div": ("fdiv", ""),
    "and": ("", "and"), "or": ("", "or"), "xor": ("", "xor"), "shl": ("", "shl"), "shr": ("", "ashr"),
}  # fmt: skip
COMPARE = {
    "eq": ("oeq", "eq"), "ne": ("une", "ne"), "lt": ("olt", "slt"),
    "le": ("ole", "sle"), "gt": ("ogt", "sgt"), "ge": ("oge", "sge"),
}  # fmt: skip


def compute(w: Writer, node: Node, never_nan: set[Node], x: str, *rest: str) -> str:
    op, width = node.op, shape_of(x)[0]
    floating, kind = node.args[0].dtype.is_floating_point, vector(width, TYPES[node.dtype])
    if op in BINARY:
        return w.binary(BINARY[op][not floating], x, *rest)
    if op in COMPARE:
        return w.compare(f"{'fcmp' if floating else 'icmp'} {COMPARE[op][not floating]}", x, *rest)
    match op:
        case "select":
            return w.select(x, *rest)
        case "maximum" | "minimum" if floating:
            (y,) = rest
            if node.args[0] not in never_nan:
                x, y = y, x
            best = w.select(w.compare("fcmp ogt" if op == "maximum" else "fcmp olt", x, y), x, y)
            if not never_nan.isdisjoint(node.args):
                return best
            # That passes on a NaN in y. Setting every bit passes on a NaN in x.
            integers = vector(width, f"i{8 * node.dtype.itemsize}")
            nan = w.convert("sext", w.compare("fcmp uno", x, x), integers)
            return w.convert("bitcast", w.binary("or", w.convert("bitcast", best, integers), nan), kind)
        case "maximum" | "minimum":
            return w.intrinsic("s" + op[:3], x, *rest)
        case "sqrt" | "floor" | "ceil" | "trunc" | "rint":
            return w.intrinsic(op, x)
        case "popcount":
            return w.intrinsic("ctpop", x)
        case "flags":
            return _flags(w, node.attr, x, rest)
        case "quotient":
            return _quotient(w, node, x, *rest)
        case "call":
            lanes = [w.call("double", node.attr, *(w.element(v, k) for v in (x, *rest))) for k in range(width)]
            return w.assemble(lanes)
        case "abs":
            return w.intrinsic("fabs", x) if floating else w.intrinsic("abs", x, "i1 false")
        case "neg":
            return w.let(kind, f"fneg {x}") if floating else w.binary("sub", f"{kind} zeroinitializer", x)
        case "not":
            return w.binary("xor", x, w.splat(width, node.dtype, -1))
        case "bitcast":
            return w.convert("bitcast", x, kind)
    conversion = _conversion(node.args[0].dtype, node.dtype)
    if conversion == "sitofp" and width == 1 and (node.args[0].dtype, node.dtype) == (torch.int32, torch.float32):
        return _lone_float(w, x)
    converted = w.convert(conversion, x, kind)
    # A float that no integer can hold converts to some integer; `freeze` rules out worse. Freeze nothing
    # else: LLVM 22 on x86 can forget to clear the high half of a frozen integer that it widens.
    return w.let(kind, f"freeze {converted}") if conversion == "fptosi" else converted


def _flags(w: Writer, test: str, level: str, row: tuple[str, ...]) -> str:
    entries = [w.element(x, 0) for x in row] + ["float 0x7FF8000000000000"] * (8 - len(row))  # NaN passes no test
    flags = w.compare(f"fcmp o{test}", w.assemble(entries), w.broadcast(w.element(level, 0), 8))
    return w.assemble([w.convert("zext", w.convert("bitcast", flags, "i8"), "i32")])


def _lone_float(w: Writer, x: str) -> str:
    """Convert it in a vector. x86's scalar instruction waits for whatever its register held before."""
    integers = w.let(vector(4, "i32"), f"freeze {w.broadcast(w.element(x, 0), 4)}")
    floats = w.let(vector(4, "float"), f"freeze {w.convert('sitofp', integers, vector(4, 'float'))}")
    return w.shuffle(floats, floats, [0])


def _quotient(w: Writer, node: Node, x: str, y: str) -> str:
    """Integer division towards zero. It never traps: a division by 0 gives some integer."""
    width, divisor = shape_of(x)[0], node.args[1]
    if divisor.op == "const" and divisor.attr not in (0, -1):
        return w.binary("sdiv", x, y)
    zero, one, minus_one = (w.splat(width, node.dtype, k) for k in (0, 1, -1))
    negates = w.compare("icmp eq", y, minus_one)
    y = w.select(w.binary("or", negates, w.compare("icmp eq", y, zero)), one, y)
    if width > 1 and node.dtype == torch.int32:  # no processor divides vectors of integers, and this is exact
        exact = w.binary("fdiv", *(w.convert("sitofp", v, vector(width, "double")) for v in (x, y)))
        quotient = w.convert("fptosi", exact, vector(width, "i32"))
    else:
        quotient = w.binary("sdiv", x, y)
    return w.select(negates, w.binary("sub", zero, x), quotient)


def _conversion(source: torch.dtype, target: torch.dtype) -> str:
    if source == torch.bool:
        return "uitofp" if target.is_floating_point else "zext"
    if source.is_floating_point != target.is_floating_point:
        return "fptosi" if source.is_floating_point else "sitofp"
    wider = target.itemsize > source.itemsize
    return ("fpext" if wider else "fptrunc") if source.is_floating_point else ("sext" if wider else "trunc")
