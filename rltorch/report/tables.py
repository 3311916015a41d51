"""Tables as terminal text, Markdown, HTML and CSV. In each, a user's text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from html import escape as escape_html
from pathlib import Path
from typing import Any

from rltorch.report.stats import Interval
from rltorch.results import storage

Rows = Sequence[Sequence[Any]]  # the header first


def show(value: Any) -> str:
    if isinstance(value, Interval):
        return show(value.mean) + ("" if math.isnan(value.low) else f" [{show(value.low)}, {show(value.high)}]")
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
    return "".join(char if char.isprintable() else " " for char in str(value))


def text(rows: Rows) -> str:
    cells = [[show(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def escape(words: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&$~])", r"\\\1", words)


def markdown(rows: Rows) -> str:
    cells = [[escape(show(value)) if isinstance(value, str) else show(value) for value in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]))


def html(rows: Rows) -> str:
    def line(row: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape_html(show(value))}</{tag}>" for value in row) + "</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value + 0.0:.9g}"
    # A spreadsheet would run this as a formula.
    if (
        isinstance(value, str)
        and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        and not re.fullmatch(r"[-+][\d.]+(e[-+]?\d+)?", value)
    ):
        return f"'{value}"
    return value


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with storage.writing(path, text=True) as file:
        csv.writer(file).writerows(map(_cell, row) for row in rows)
