"""The value of each PTX instruction that only computes, as a C expression. The names of types are PTX's own."""

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
RELATIONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
ROUNDED = {"add", "sub", "mul", "div", "rcp", "sqrt", "fma"}
UNMODELLED = {"approx", "full", "ftz", "sat", "rz", "rm", "rp", "cc", "NaN", "relu"}


def result(name, modifiers, read):
    """The result's type and value. `read(k, type)` gives operand k, where 0 is the destination."""
    kind = modifiers[-1]
    if UNMODELLED.intersection(modifiers):
        raise NotImplementedError("a variant that the stand-in does not model")
    if name == "cvt":
        return modifiers[-2], _converted(modifiers, read(1, kind))
    if name == "setp":
        return "pred", _compared(modifiers, read)
    if name in ("mov", "cvta"):
        return kind, read(1, kind)
    if name == "selp":
        return kind, f"{read(3, 'pred')} ? {read(1, kind)} : {read(2, kind)}"
    if name in ("mul", "mad") and kind[0] != "f":
        return _product(name, modifiers, read)
    if name in ("popc", "clz"):
        return "u32", _counted(name, int(kind[1:]), read(1, kind))
    return kind, (_of_floats if kind[0] == "f" else _of_integers)(name, modifiers, read)


def _of_floats(name, modifiers, read):
    kind = modifiers[-1]
    if name in ROUNDED and "rn" not in modifiers:
        raise NotImplementedError("no rounding is given, so NVIDIA's assembler may merge it with its neighbour")
    suffix = "f" if kind == "f32" else ""
    a = read(1, kind)
    match name:
        case "neg":
            return f"-{a}"
        case "rcp":
            return f"1 / {a}"
        case "abs":
            return f"fabs{suffix}({a})"
        case "sqrt":
            return f"sqrt{suffix}({a})"
        case "min" | "max":
            return f"f{name}{suffix}({a}, {read(2, kind)})"
        case "copysign":
            return f"copysign{suffix}({read(2, kind)}, {a})"
        case "fma":
            return f"fma{suffix}({a}, {read(2, kind)}, {read(3, kind)})"
        case "add" | "sub" | "mul" | "div":
            return f"{a} {OPERATORS[name]} {read(2, kind)}"
    raise NotImplementedError("an unknown instruction")


def _of_integers(name, modifiers, read):
    kind = modifiers[-1]
    a = read(1, kind)
    match name:
        case "not":
            return f"!{a}" if kind == "pred" else f"~{a}"
        case "neg":
            return f"-{a}"
        case "abs":
            return f"{a} < 0 ? -{a} : {a}"
        case "min" | "max":
            return f"{a} {'<' if name == 'min' else '>'} {read(2, kind)} ? {a} : {read(2, kind)}"
        case "div" | "rem":  # a GPU does not trap
            return f"{read(2, kind)} ? (s128){a} {OPERATORS[name]} {read(2, kind)} : -1"
        case "add" | "sub" | "and" | "or" | "xor":
            return f"{a} {OPERATORS[name]} {read(2, kind)}"
        case "shl" | "shr":  # a long shift empties the register, where C's would wrap round
            return f"(s128){a} {'<<' if name == 'shl' else '>>'} {_at_most(read(2, 'u32'), 64)}"
        case "shf":
            both = f"((u64){read(2, kind)} << 32 | {a})"
            count = f"({read(3, kind)} & 31)" if "wrap" in modifiers else _at_most(read(3, kind), 32)
            return f"{both} << {count} >> 32" if "l" in modifiers else f"{both} >> {count}"
        case "bfe":
            start, length = read(2, "u8"), read(3, "u8")
            return f"({kind[0]}128)((u128)(s128){a} << (128 - {start} - {length})) >> (128 - {length})"
        case "bfi":
            start, length = read(3, "u8"), read(4, "u8")
            mask = f"((((u128)1 << {length}) - 1) << {start})"
            return f"({read(2, kind)} & ~{mask}) | ((u128){a} << {start} & {mask})"
        case "prmt" if len(modifiers) == 1:
            return f"permuted((u64){read(2, kind)} << 32 | {a}, {read(3, kind)})"
    raise NotImplementedError("an unknown instruction")


def _at_most(value, limit):
    return f"({value} < {limit} ? {value} : {limit})"


def _counted(name, bits, value):
    if name == "popc":
        return f"__builtin_popcountll({value})"
    return f"{value} ? __builtin_clzll({value}) - {64 - bits} : {bits}"


def _product(name, modifiers, read):
    part, kind = modifiers
    bits = int(kind[1:])
    double = f"{kind[0]}{2 * bits}"
    value = f"({double}){read(1, kind)} * {read(2, kind)}"
    if part == "hi":
        value = f"({value} >> {bits})"
    if part == "wide":
        kind = double
    return kind, f"{value} + {read(3, kind)}" if name == "mad" else value


def _compared(modifiers, read):
    relation, *logic, kind = modifiers
    a, b = read(1, kind), read(2, kind)
    unordered = f"({a} != {a} || {b} != {b})"
    if relation in ("nan", "num"):
        value = unordered if relation == "nan" else f"!{unordered}"
    elif relation.endswith("u"):
        value = f"{unordered} || {a} {RELATIONS[relation[:2]]} {b}"
    elif relation == "ne" and kind[0] == "f":
        value = f"{a} < {b} || {a} > {b}"
    else:
        value = f"{a} {RELATIONS[relation]} {b}"
    return f"({value}) {OPERATORS[logic[0]]} {read(3, 'pred')}" if logic else value


def _converted(modifiers, value):
    rounding, target = modifiers[0], modifiers[-2]
    if rounding not in TO_WHOLE:
        return value
    whole = f"{TO_WHOLE[rounding]}({value})"
    if target[0] == "f":
        return whole
    limits = f"INT{target[1:]}_MIN, INT{target[1:]}_MAX" if target[0] == "s" else f"0, UINT{target[1:]}_MAX"
    return f"saturated({whole}, {limits})"
