"""Reading and writing table rows, when each lane of a vector wants a different one."""

import torch

from rltorch.fuse.nodes import FLAGS_A_WORD, RowKind
from rltorch.fuse.writer import LIKELY, TYPES, Writer, shape_of, type_of, vector

ELEMENTS = TYPES | {torch.bool: "i8"}  # as tensors hold them
SLOTS = TYPES | {torch.bool: "i32"}  # as the kernel's own arrays hold them
SMALL_TABLE = 256  # words, up to which permutes beat a load for each lane
PIECE = 16  # floats of a long row that are scanned at once


def unpacked(w: Writer, stored: str, dtype: torch.dtype) -> str:
    return w.compare("icmp ne", stored, "zeroinitializer") if dtype == torch.bool else stored


def _slot_of(value: str) -> str:
    element = shape_of(value)[1]
    return SLOTS[torch.bool] if element == TYPES[torch.bool] else element


def set_down(w: Writer, parts: list[str]) -> str:
    """A new array that holds these vectors, one after another."""
    width = shape_of(parts[0])[0]
    array = w.variable(f"[{width * len(parts)} x {_slot_of(parts[0])}]", align=64)
    for k, part in enumerate(parts):
        put(w, array, k * width, part)
    return array


def put(w: Writer, array: str, start: str | int, value: str) -> None:
    element = _slot_of(value)
    w.store(w.convert("zext", value, vector(shape_of(value)[0], element)), w.offset(array, element, start))


def pick_up(w: Writer, array: str, start: str | int, width: int, dtype: torch.dtype) -> str:
    return unpacked(w, w.load(vector(width, SLOTS[dtype]), w.offset(array, SLOTS[dtype], start)), dtype)


def pointers(w: Writer, table: str, element: str, offsets: str, last: int) -> list[str]:
    """Each lane's row. An offset outside 0 to `last` becomes `last`, so no data can lead outside the table."""
    count, integer = shape_of(offsets)
    if count == 1:
        scalars = [w.once((offsets, last), lambda: _clamped_alone(w, offsets, last))]
    else:
        offsets = clamped(w, offsets, last)
        # Moving 64 bits at a time out of the vector halves the moves.
        words = w.convert("bitcast", offsets, vector(count // 2, "i64")) if integer == "i32" else offsets
        scalars = [w.element(words, k) for k in range(shape_of(words)[0])]
        if integer == "i32":
            scalars = [
                half for word in scalars for half in (w.binary("and", word, 2**32 - 1), w.binary("lshr", word, 32))
            ]
    return [w.offset(table, element, w.convert("zext", scalar, "i64")) for scalar in scalars]


def clamped(w: Writer, offsets: str, last: int) -> str:
    count, integer = shape_of(offsets)
    return w.intrinsic("umin", offsets, w.splat(count, torch.int32 if integer == "i32" else torch.int64, last))


def _clamped_alone(w: Writer, offsets: str, last: int) -> str:
    """A branch that is never taken costs a lone lane less time than a minimum."""
    offset = w.convert("zext", w.element(offsets, 0), "i64")
    inside = w.let("i1", f"icmp ule {offset}, {last}")
    return w.let("i64", f"select {inside}, {offset}, i64 {last}, {LIKELY}")


def load_rows(w: Writer, rows: list[str], element: str, length: int, slack: int) -> list[str]:
    """One vector for each column of the rows. A load may reach `slack` elements past the end of its row."""
    columns: list[str] = []
    while (done := len(columns)) < length:
        left = length - done
        span = next(n for n in (8, 4, 2, 1) if n <= min(len(rows), left + slack) and 3 * n <= 4 * left)
        pieces = [w.load(vector(span, element), w.offset(row, element, done)) for row in rows]
        columns += _transpose_eight(w, pieces) if span == 8 else _transpose(w, pieces, span)
    return columns[:length]


def load_run(w: Writer, first: str, dtype: torch.dtype, length: int, count: int) -> list[str]:
    """One vector for each column of `count` rows that follow each other."""
    run = w.load(vector(count * length, ELEMENTS[dtype]), first)
    return [unpacked(w, w.shuffle(run, run, range(k, count * length, length)), dtype) for k in range(length)]


def look_up(w: Writer, table: str, size: int, offsets: str) -> str:
    """Entries of a small table of 32-bit words, by AVX-512's permutes. Each of those chooses among 32."""
    words = vector(16, "i32")

    def piece(start: int) -> str:
        count = min(16, size - start)
        if count <= 0:
            return f"{words} zeroinitializer"
        loaded = w.load(vector(count, "i32"), w.offset(table, "i32", start))
        return w.shuffle(loaded, loaded, [k % count for k in range(16)])

    def among(start: int, span: int) -> str:
        if span == 32:
            return w.call(words, "llvm.x86.avx512.vpermi2var.d.512", piece(start), offsets, piece(start + 16))
        half = span // 2
        if start + half >= size:
            return among(start, half)
        upper = w.compare("icmp ne", w.binary("and", offsets, w.splat(16, torch.int32, half)), "zeroinitializer")
        return w.select(upper, among(start + half, half), among(start, half))

    return among(0, SMALL_TABLE)


def scan_rows(w: Writer, rows: list[str], kind: RowKind, level: str = "") -> list[str]:
    """The columns of a scan, each as a vector across lanes."""
    width = len(rows)
    pointers = set_down(w, [w.assemble([w.convert("ptrtoint", row, "i64") for row in rows])])
    levels = set_down(w, [level]) if level else ""
    element = "i32" if level else "float"
    answers = [w.variable(f"[{width} x {element}]", align=64) for _ in range(kind.columns())]
    with w.loop("i64 0", f"i64 {width}", "i64 1") as lane:
        row = w.convert("inttoptr", w.load("i64", w.offset(pointers, "i64", lane)), "ptr")
        if level:
            found = _flag_words(w, row, kind, w.load("float", w.offset(levels, "float", lane)))
        else:
            found = [_maximum(w, row, kind.length)]
        for answer, value in zip(answers, found, strict=True):
            w.store(value, w.offset(answer, element, lane))
    return [w.load(vector(width, element), answer) for answer in answers]


def _maximum(w: Writer, row: str, length: int) -> str:
    """The last piece overlaps the one before, which does a maximum no harm."""
    starts = [min(start, length - PIECE) for start in range(0, length, PIECE)]
    pieces = [w.load(vector(PIECE, "float"), w.offset(row, "float", start)) for start in starts]
    while len(pieces) > 1:
        x, y, *rest = pieces
        pieces = [*rest, w.select(w.compare("fcmp ogt", x, y), x, y)]
    best = pieces[0]
    while (half := shape_of(best)[0] // 2) > 0:
        x, y = (w.shuffle(best, best, range(start, start + half)) for start in (0, half))
        best = w.select(w.compare("fcmp ogt", x, y), x, y)
    return w.element(best, 0)


def _flag_words(w: Writer, row: str, kind: RowKind, level: str) -> list[str]:
    words, levels = ["i32 0"] * kind.columns(), w.broadcast(level, PIECE)
    for start in range(0, kind.length, PIECE):
        overlap = max(0, start + PIECE - kind.length)
        piece = w.load(vector(PIECE, "float"), w.offset(row, "float", start - overlap))
        flags = w.convert("bitcast", w.compare(f"fcmp o{kind.scan}", piece, levels), f"i{PIECE}")
        k, place = divmod(start, FLAGS_A_WORD)
        words[k] = w.binary(
            "or", words[k], w.binary("shl", w.binary("lshr", w.convert("zext", flags, "i32"), overlap), place)
        )
    return words


def _transpose(w: Writer, pieces: list[str], span: int) -> list[str]:
    """Turn a short vector a lane into `span` vectors across lanes.

    Every shuffle stays within groups of four elements, where processors do them fastest.
    """
    width, each = len(pieces), 4 // span
    vectors = [_join(w, [p for lane, p in enumerate(pieces) if lane % 4 // each == i]) for i in range(span)]

    def unzip(vectors: list[str]) -> list[str]:
        if len(vectors) == 1:
            return vectors
        halves = []
        for parity in (0, 1):
            picks = [group + side + k + parity for group in range(0, width, 4) for side in (0, width) for k in (0, 2)]
            halves.append(unzip([w.shuffle(x, y, picks) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]))
        return [column for pair in zip(*halves, strict=True) for column in pair]

    return unzip(vectors)


def _transpose_eight(w: Writer, pieces: list[str]) -> list[str]:
    """Transpose each half of a piece as if it were a row of its own, and then tell the halves apart."""
    width = len(pieces)
    halves = [
        w.shuffle(piece, piece, range(start, start + 4))
        for first in range(0, width, 4)
        for start in (0, 4)
        for piece in pieces[first : first + 4]
    ]
    low, high = _transpose(w, halves[:width], 4), _transpose(w, halves[width:], 4)
    picks = [[group + k for group in range(start, 2 * width, 8) for k in range(4)] for start in (0, 4)]
    return [w.shuffle(x, y, pick) for pick in picks for x, y in zip(low, high, strict=True)]


def _join(w: Writer, pieces: list[str]) -> str:
    while len(pieces) > 1:
        count = 2 * shape_of(pieces[0])[0]
        pieces = [w.shuffle(x, y, range(count)) for x, y in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def addition(dtype: torch.dtype) -> str:
    return "fadd" if dtype.is_floating_point else "add"


def store_rows(w: Writer, rows: list[str], element: str, columns: list[str], add: str = "") -> None:
    """Write, or with `add` accumulate, lane by lane in order. Columns go two at a time."""
    span = 2 if len(rows) >= 4 else 1
    for k in range(0, len(columns), span):
        pair = columns[k : k + span]
        values = _pairs(w, *pair) if len(pair) == 2 else [w.element(pair[0], lane) for lane in range(len(rows))]
        for row, value in zip(rows, values, strict=True):
            cell = w.offset(row, element, k)
            if add.startswith("atomicrmw"):
                w.let(element, f'{add} {cell}, {value} syncscope("block") monotonic')
            else:
                w.store(w.binary(add, w.load(type_of(value), cell), value) if add else value, cell)


def _pairs(w: Writer, x: str, y: str) -> list[str]:
    """Each lane's elements of two columns, as a vector of two. `freeze` keeps the two shuffles from merging."""
    width, pairs = shape_of(x)[0], dict[int, str]()
    for half in (0, 2):
        lanes = [group + half + i for group in range(0, width, 4) for i in (0, 1)]
        zipped = w.let(type_of(x), f"freeze {w.shuffle(x, y, [lane + side for lane in lanes for side in (0, width)])}")
        pairs |= {lane: w.shuffle(zipped, zipped, [2 * k, 2 * k + 1]) for k, lane in enumerate(lanes)}
    return [pairs[lane] for lane in range(width)]
