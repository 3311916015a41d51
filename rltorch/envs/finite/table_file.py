"""An MDP from a CSV file, with one row for each outcome."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import islice
from operator import itemgetter, length_hint
from pathlib import Path
from typing import Any

import numpy as np

from rltorch.envs.finite.text import read_text
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP, OutcomeError
from rltorch.exact.outcomes import Outcomes

NEEDED = ("state", "action", "next_state", "probability", "reward")
HEADINGS = {  # by what a header may call them, without case, spaces, _ and -
    **{name.replace("_", ""): name for name in NEEDED},
    **{"idstatefrom": "state", "idaction": "action", "idstateto": "next_state"},  # CRAAM's
    **dict.fromkeys(("terminal", "isterminal", "terminated", "done"), "terminal"),
}
TRUTHS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n", ""), False
)
NUMBER = re.compile(r"-?\d*\.?\d+")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # or else a number with three decimals


def read(path: Path, start: Any = None) -> MDP:
    table = _Table(path)
    states = _numbering(table, ["state", "next_state"])
    actions = _numbering(table, ["action"])
    number = _number_reader(table)
    first = table.cells["state"][0]
    given = [first] if start in (None, []) else start if isinstance(start, list) else [start]
    starts = [_name(each, states) for each in given]
    if unknown := [name for name in starts if name not in states]:
        raise UserError(f"env.start={unknown[0]} is not a state of {path}. Its first state is {first!r}.")
    outcomes = Outcomes(
        table.column("state", states.__getitem__),
        table.column("action", actions.__getitem__),
        table.column("next_state", states.__getitem__),
        table.column("probability", number),
        table.column("reward", number),
        table.column("terminal", _truth) if "terminal" in table.cells else np.zeros(len(table.lines)),
    )
    if "terminal" not in table.cells:
        _check_unmarked_ends(table)
        outcomes = outcomes._replace(terminated=outcomes.at_rest())
    try:
        weights = np.bincount([states[name] for name in starts], minlength=len(states)) / len(starts)
        return MDP(*outcomes, start=weights, states=list(states), actions=list(actions))
    except OutcomeError as error:
        raise UserError(f"{path}, line {table.lines[error.position]}: {error}") from None


def _check_unmarked_ends(table: "_Table") -> None:
    """A state with no rows is about to be read as an end. Refuse where the file seems to mean something else."""
    for heading, cells in table.others.items():
        if cells <= TRUTHS.keys() and any(TRUTHS[cell] for cell in cells):
            raise UserError(
                f"{table.path} has no column named terminal, and its column {heading!r} looks like one. "
                "Rename that to terminal, or remove it."
            )
    with_rows = set(table.cells["state"])
    by_gist = {_gist(name): name for name in with_rows}
    for name in dict.fromkeys(table.cells["next_state"]):
        if name not in with_rows and (alike := by_gist.get(_gist(name))):
            raise table.fault(
                "next_state",
                name,
                f"has no rows, so it could end the episode or mean {alike!r}. "
                "Spell them alike, or add a terminal column",
            )


def _gist(name: str) -> Any:
    """Equal for 1 and 1.0, and for names that differ only in spaces and punctuation."""
    if NUMBER.fullmatch(name):
        return float(name)
    return tuple(re.findall(r"-?\d+|[^\W\d_]", unicodedata.normalize("NFKC", name))) or name


def _name(start: Any, states: dict[str, int]) -> str:
    """The command line reads 1.10 as a number, and so loses how it was spelled."""
    numeric = not isinstance(start, str)
    alike = [name for name in states if numeric and NUMBER.fullmatch(name) and float(name) == start]
    if len(alike) > 1:
        raise UserError(f"""env.start={start} could be {" or ".join(alike)}. Write it as 'env.start="{alike[-1]}"'.""")
    return alike[0] if alike else str(start)


class _Table:
    """The columns as text, under the first line that names all that are needed."""

    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, list[int]()
        text = io.StringIO(read_text(path, "env.path"))
        flat: list[str] = []  # a list a row would keep the garbage collector busy
        try:
            self.delimiter, header, skipped = self._find_header(text)
            names = [name for name in (*NEEDED, "terminal") if name in header]
            places = [header.index(name) for name in names]
            # Only a file with no terminal column needs a look at its others.
            spare = [] if "terminal" in names else [k for k in range(len(header)) if k not in places and header[k]]
            self.others: dict[str, set[str]] = {header[k]: set() for k in spare}
            wanted, fewest, most = itemgetter(*places), max(places) + 1, len(header)
            reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True)
            for row in reader:
                if not "".join(row).strip():
                    continue
                self.lines.append(skipped + reader.line_num)
                if len(row) < fewest or (len(row) > most and "".join(row[most:]).strip()):
                    hint = " Put quotes round a value that holds a comma." * (len(row) > most)
                    raise UserError(f"{path}, line {self.lines[-1]}: {len(row)} cells under a header of {most}.{hint}")
                flat += wanted(row)
                for k in spare:
                    self.others[header[k]].add(row[k].strip().lower() if k < len(row) else "")
        except csv.Error as error:
            raise UserError(f"{path} is not a CSV file, or has an unclosed quote: {error}.") from None
        if not flat:
            raise UserError(f"{path} has no rows under its header.")
        self.cells = {name: list(map(str.strip, flat[k :: len(names)])) for k, name in enumerate(names)}

    def _find_header(self, text: io.StringIO) -> tuple[str, list[str], int]:
        missing: Sequence[str] = NEEDED
        for number, line in enumerate(islice(text, 100), 1):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                header = _headings(cells)
                missing = min(missing, [name for name in NEEDED if name not in header], key=len)
                if twice := [name for name in HEADINGS.values() if not missing and header.count(name) > 1]:
                    raise UserError(f"{self.path}, line {number}: two columns are named {twice[0]}. Rename one.")
                if not missing:
                    while not header[-1]:
                        header.pop()
                    return delimiter, header, number
        raise UserError(f"{self.path} has no column named {missing[0]}. Its header must name {', '.join(NEEDED)}.")

    def column(self, name: str, parse: Callable[[str], Any]) -> np.ndarray:
        try:
            return np.fromiter(map(parse, cells := iter(self.cells[name])), np.float64)
        except ValueError as error:
            culprit = self.cells[name][-1 - length_hint(cells)]
            raise self.fault(name, culprit, str(error)) from None

    def fault(self, name: str, cell: str, complaint: str) -> UserError:
        return UserError(
            f"{self.path}, line {self.lines[self.cells[name].index(cell)]}: the {name} {cell[:40]!r} {complaint}."
        )


def _headings(cells: list[str]) -> list[str]:
    """Our names for a header's cells. A column under its proper name leaves one under another name a mere extra."""
    written = [cell.strip().lower() for cell in cells]
    meant = [HEADINGS.get(re.sub(r"[\s_-]", "", cell), cell) for cell in written]
    return [cell if name in written else name for cell, name in zip(written, meant, strict=True)]


def _numbering(table: _Table, columns: list[str]) -> dict[str, int]:
    """Names in order of appearance. Names that are just the numbers from 0 keep those numbers."""
    spellings: dict[str, str] = {}
    for column in columns:
        for name in dict.fromkeys(table.cells[column]):
            if not name:
                raise table.fault(column, name, "is empty. Give it a name")
            if (first := spellings.setdefault(name.casefold(), name)) != name:
                raise table.fault(
                    column, name, f"differs from {first!r} only in letter case. Spell them alike, or rename one"
                )
    names = list(spellings.values())
    numbers = [str(n) for n in range(len(names))]
    return {name: number for number, name in enumerate(numbers if set(names) == set(numbers) else names)}


def _number_reader(table: _Table) -> Callable[[str], float]:
    """Reads 0.25, 0,25, 25% and 1/4. The file's other numbers must settle whether 1,000 is one or a thousand."""
    cells = table.cells["probability"] + table.cells["reward"]
    decimal = {mark for mark in ".," if any(mark in cell and not THOUSANDS.fullmatch(cell) for cell in cells)}
    decimal = decimal or (set() if table.delimiter == ";" else {"."})

    def number(cell: str) -> float:
        text = cell.replace("\N{MINUS SIGN}", "-")
        if THOUSANDS.fullmatch(text) and decimal != {text[-4]}:
            raise ValueError(
                "could have decimals or a thousands separator. Write it with no separator, or with a fourth decimal"
            )
        try:
            text = text.replace(",", ".")
            return (
                float(Fraction(text)) if "/" in text else float(text[:-1]) / 100 if text.endswith("%") else float(text)
            )
        except (ValueError, ZeroDivisionError):
            raise ValueError("is not a number. Write it as in -2.5, with no unit or thousands separator") from None

    return number


def _truth(cell: str) -> bool:
    if cell.lower() not in TRUTHS:
        raise ValueError("must be true or false, yes or no, or 1 or 0")
    return TRUTHS[cell.lower()]
