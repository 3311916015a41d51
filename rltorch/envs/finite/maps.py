"""Reading a gridworld's map, as people type it or a spreadsheet saves it."""

import re
from pathlib import Path
from typing import Any

from rltorch.envs.finite.text import read_text
from rltorch.errors import UserError

WALLS = "X#%"
MEANINGS = {"S": "S", "G": "G", "H": "H", "X": "X", "#": "#", "%": "#", ".": ".", "F": ".", " ": "."}
LEGEND = "Use S for a start, G for a goal, H for a hazard, X, # or % for a wall and . or a space for a free cell"
DELIMITER = re.compile(r" *[,;\t] *")
SPACED = re.compile(r"\S( {1,2}\S)+")


def read(source: Any, key: str = "env.map") -> list[str]:
    """Rows of S, G, H, X, # and ., from a file, a list of rows, or text of several lines."""
    if isinstance(source, list):
        where, lines = key, [str(row) for row in source]
    elif not isinstance(source, str):
        raise ValueError(f"a text file or rows, as in {key}=[..G,.X.,S..]")
    elif "\n" in source:
        where, lines = key, source.splitlines()
    else:
        where, lines = source, read_text(Path(source).expanduser(), key).split("\n")
    rows: list[str] = []
    for number, cells in _cells([line.replace('"', "").upper() for line in lines], where).items():
        for column, cell in enumerate(cells, 1):
            if cell not in MEANINGS:
                title = "" if rows else " If this line is a title or a header, remove it."
                found = repr(cell[:20]) if cell else "an empty cell"
                raise UserError(f"{where}, row {number}, column {column}: found {found}. {LEGEND}.{title}")
        if rows and len(cells) != len(rows[0]):
            column = min(len(cells), len(rows[0])) + 1
            raise UserError(
                f"{where}, row {number}, column {column}: this row has {len(cells)} cells and the first has "
                f"{len(rows[0])}. Make them equal, with . in each free cell."
            )
        rows.append("".join(MEANINGS[cell] for cell in cells))
    for letter, meaning in {"S": "start", "G": "goal"}.items():
        if not any(letter in row for row in rows):
            raise UserError(f"{where} has no {meaning}. {LEGEND}.")
    return rows


def _cells(lines: list[str], where: str) -> dict[int, list[str]]:
    """Each row's cells, by line number. A space may be a margin, a separator or a free cell."""
    trimmed = {number: line.lstrip(" ").rstrip(" \t,;") for number, line in enumerate(lines, 1)}
    trimmed = {number: text for number, text in trimmed.items() if text}
    texts = list(trimmed.values())
    dotted = any("." in text or "F" in text for text in texts)
    if any(map(DELIMITER.search, texts)):
        return {number: DELIMITER.split(text) for number, text in trimmed.items()}
    if texts and all(map(SPACED.fullmatch, texts)):
        if not dotted:
            raise UserError(
                f"{where}: its spaces could be free cells, or only set cells apart. Write . for a free cell."
            )
        return {number: text.split() for number, text in trimmed.items()}
    margins = {len(lines[number - 1]) - len(lines[number - 1].lstrip(" ")) for number in trimmed}
    walled = len(margins) == 1 and all(text[0] in WALLS and text[-1] in WALLS for text in texts)
    if walled or (dotted and not any(" " in text for text in texts)):
        return {number: list(text) for number, text in trimmed.items()}
    return {number: list(line) for number, line in enumerate(lines, 1) if line}
