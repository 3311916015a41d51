"""A PTX kernel as C: one function, which takes a thread from one barrier to the next. `machine.h` calls it."""

import re

from stand_in_gpu import instructions

SPECIAL = {f"%{name}.x": f"at.{name}" for name in ("tid", "ntid", "ctaid", "nctaid")}
STATEMENT = re.compile(r"(?:@(?P<guard>!?%\w+)\s+)?(?P<opcode>\S+)\s*(?P<operands>.*)")
OPERAND = re.compile(r"\{[^}]*\}|[^,\s]+")
ARRAY = re.compile(r"\.(local|shared)\s+\.align \d+\s+\.b8\s+([\w$]+)\[(\d*)\]")
MOST_SHARED_BYTES = 228 * 1024


def to_c(ptx):
    return Kernel(re.sub(r"//.*", "", ptx)).source()


class Kernel:
    def __init__(self, ptx):
        self.registers = {}  # each one's number, by name
        self.barriers = self.local_bytes = 0
        self.shared_arrays = []
        self.addresses = {name: f"arguments[{k}]" for name, k in re.findall(r"(\w+_param_(\d+))", ptx)}
        for space, name, size in ARRAY.findall(ptx):
            self.declare(space, name, int(size or MOST_SHARED_BYTES))
        body = ptx[ptx.index("{", ptx.index(".entry")) + 1 : ptx.rindex("}")]
        # Braces that are not round operands only limit the scope of a register's name.
        lines = [line.strip("{ \t") for line in re.split(r"[;\n]", body)]
        self.body = [self.line(line) for line in lines if line not in ("", "}") and not line.startswith(".")]

    def source(self):
        entries = [f"if (barrier == {k}) goto barrier{k};" for k in range(1, self.barriers + 1)]
        return "\n".join(
            [
                f"#define REGISTERS {len(self.registers)}",
                f"#define LOCAL_BYTES {self.local_bytes + 1}",
                '#include "machine.h"',
                *self.shared_arrays,
                "static int resume(Register *r, u8 *local, int barrier, Position at, void **arguments) {",
                *entries,
                *self.body,
                "}",
            ]
        )

    def declare(self, space, name, size):
        if space == "local":
            self.addresses[name] = f"(local + {self.local_bytes})"
            self.local_bytes += -(-size // 64) * 64
        else:
            self.addresses[name] = f"shared{len(self.shared_arrays)}"
            self.shared_arrays.append(f"static _Alignas(64) u8 {self.addresses[name]}[{size}];")

    def line(self, text):
        if text.endswith(":"):
            return f"{text.lstrip('$')};"
        parts = STATEMENT.fullmatch(text)
        name, *modifiers = parts["opcode"].split(".")
        try:
            statement = self.statement(name, modifiers, OPERAND.findall(parts["operands"]))
        except NotImplementedError as reason:
            raise NotImplementedError(f"{text}: {reason}") from None
        return f"if ({self.read(parts['guard'], 'pred')}) {{ {statement} }}" if parts["guard"] else statement

    def statement(self, name, modifiers, operands):
        match name:
            case "ret" | "exit":
                return "return FINISHED;"
            case "bra":
                return f"goto {operands[0].lstrip('$')};"
            case "bar" | "barrier" if "sync" in modifiers and "warp" not in modifiers:
                self.barriers += 1
                return f"return {self.barriers}; barrier{self.barriers}:;"
            case "prefetch" | "membar" | "fence":
                return ""
            case "ld" | "ldu":
                return self.load(modifiers[-1], *operands)
            case "st":
                return self.store(modifiers[-1], *operands)
            case "atom":
                return self.atomic(modifiers, *operands)
            case "red":
                return self.atomic(modifiers, "_", *operands)
            case "mov" if any(operand.startswith("{") for operand in operands):
                return self.repack(int(modifiers[-1][1:]), *map(_elements, operands))
        kind, value = instructions.result(name, modifiers, lambda k, kind: self.read(operands[k], kind))
        return self.write(operands[0], kind, value)

    def load(self, kind, targets, address):
        targets = _elements(targets)
        loads = [self.write(target, kind, f"p[{k}]") for k, target in enumerate(targets)]
        return f"{{ {self.pointer(address, kind, len(targets))} {' '.join(loads)} }}"

    def store(self, kind, address, values):
        values = _elements(values)
        stores = [f"p[{k}] = {self.read(value, kind)};" for k, value in enumerate(values)]
        return f"{{ {self.pointer(address, kind, len(values))} {' '.join(stores)} }}"

    def atomic(self, modifiers, target, address, *values):
        """Threads take turns, so any update is atomic."""
        name, kind = modifiers[-2:]
        operands = [None, "old", *(self.read(value, kind) for value in values)]
        if name == "exch":
            new = operands[2]
        elif name == "cas":
            new = f"old == {operands[2]} ? {operands[3]} : old"
        else:
            _, new = instructions.result(name, ["rn", kind], lambda k, _: operands[k])
        return f"{{ {self.pointer(address, kind, 1)} {kind} old = *p; *p = {new}; {self.write(target, kind, 'old')} }}"

    def repack(self, bits, targets, sources):
        """Join narrow registers into a wide one, or split one."""
        wide, narrow = bits // len(sources), bits // len(targets)
        whole = " | ".join(f"(u64){self.read(source, f'b{wide}')} << {k * wide}" for k, source in enumerate(sources))
        parts = [self.write(target, f"b{narrow}", f"whole >> {k * narrow}") for k, target in enumerate(targets)]
        return f"{{ u64 whole = {whole}; {' '.join(parts)} }}"

    def pointer(self, address, kind, count):
        base, _, offset = address.strip("[]").partition("+")
        return f"{kind} *p = aligned({self.read(base, 'u64')} + {offset or 0}, {count} * sizeof({kind}));"

    def register(self, name):
        return f"r[{self.registers.setdefault(name, len(self.registers))}]"

    def read(self, operand, kind):
        if operand.startswith("!"):
            return f"!{self.read(operand[1:], kind)}"
        if known := SPECIAL.get(operand) or self.addresses.get(operand):
            return f"(({kind}){known})"
        if operand[:2] in ("0f", "0d"):  # the bits of a float
            return f"(Register){{0x{operand[2:]}ULL}}.{kind}"
        if re.fullmatch(r"-?\d\w*", operand):
            number = int(operand.rstrip("U"), 0)
            return str(int(number != 0)) if kind == "pred" else f"(({kind}){number % 2**64}ULL)"
        if not re.fullmatch(r"%[a-z]+\d+|%SPL?|\w+", operand):
            raise NotImplementedError("an unknown operand")
        return f"{self.register(operand)}.{kind}"

    def write(self, operand, kind, value):
        """A narrow integer fills its register, with its sign if it has one."""
        field = kind if kind[0] == "f" else "s64"
        return f"{self.register(operand)}.{field} = ({kind})({value});"


def _elements(operand):
    return operand.strip("{}").replace(",", " ").split()
