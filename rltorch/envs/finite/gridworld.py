"""Gridworlds from a map. Each move costs 1, and entering a goal ends the episode."""

import re
from pathlib import Path

import numpy as np

from rltorch import exact
from rltorch.envs.finite.text import read_text
from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP, check_size

ACTIONS, ARROWS = ["up", "right", "down", "left"], "^>v<"
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
LEGEND = "Use S for a start, G for a goal, X or # for a wall and . for a free cell"


def read_map(source: str | list[str]) -> list[str]:
    """Clean rows from a file or a list. Cells may be set apart as a spreadsheet would."""
    if not isinstance(source, str | list):
        raise ValueError("a text file or rows, as in env.map=[..G,.X.,S..]")
    where = source if isinstance(source, str) else "env.map"
    lines = read_text(Path(source).expanduser(), "env.map").split("\n") if isinstance(source, str) else map(str, source)
    rows: list[str] = []
    for number, line in enumerate(lines, 1):
        text = line.replace('"', "").upper().strip(" ").rstrip(" \t,;")
        if not text:
            continue
        spaced = re.fullmatch(r"\S( {1,2}\S)+", text)
        cells = re.split(r" *[,;\t] *", text) if re.search(r"[,;\t]", text) else text.split() if spaced else list(text)
        for column, cell in enumerate(cells, 1):
            if cell not in ("S", "G", "X", "#", "."):
                title = "" if rows else " If this line is a title or a header, remove it."
                found = repr(cell[:20]) if cell.strip() else "an empty cell"
                raise UserError(f"{where}, row {number}, column {column}: found {found}. {LEGEND}.{title}")
        if rows and len(cells) != len(rows[0]):
            column = min(len(cells), len(rows[0])) + 1
            raise UserError(
                f"{where}, row {number}, column {column}: "
                f"this row has {len(cells)} filled cells and the first has {len(rows[0])}. "
                "Make them equal, with . in each free cell."
            )
        rows.append("".join(cells))
    for letter, meaning in {"S": "start", "G": "goal"}.items():
        if not any(letter in row for row in rows):
            raise UserError(f"{where} has no {meaning}. {LEGEND}.")
    return rows


def destinations(height: int, width: int, lift: np.ndarray | int = 0) -> np.ndarray:
    """[states, actions]: where each move leads on an open grid. Edges stop it, and `lift` raises it by column."""
    row, column = np.divmod(np.arange(height * width)[:, None], width)
    rise = np.broadcast_to(lift, width)[column]
    return np.asarray(
        (row + MOVES[:, 0] - rise).clip(0, height - 1) * width + (column + MOVES[:, 1]).clip(0, width - 1)
    )


def build(rows: list[str], blocked: str = "illegal") -> tuple[MDP, Layout]:
    check_size(len(rows) * len(rows[0]), len(ACTIONS))
    cells = np.array(list("".join(rows)))
    wall, goal, here = np.isin(cells, ["X", "#"]), cells == "G", np.arange(len(cells))[:, None]
    to = destinations(len(rows), len(rows[0]))
    to = np.where(wall[to], here, to)
    walled_in = (to == here).all(1, keepdims=True)
    state, action = (~(wall | goal)[:, None] & ((to != here) | walled_in | (blocked == "stay"))).nonzero()
    start = (cells == "S") / (cells == "S").sum()
    mdp = MDP(
        state,
        action,
        to[state, action],
        1,
        -1,
        goal[to[state, action]],
        start=start,
        states=len(cells),
        actions=ACTIONS,
    )
    if len(cut_off := np.flatnonzero((start > 0) & (exact.unreachable(mdp).numpy() | ~mdp.terminated.numpy().any()))):
        row, column = divmod(int(cut_off[0]), len(rows[0]))
        raise UserError(
            f"env.map, row {row + 1}, column {column + 1}: every goal is unreachable from this start. "
            "Open a way through the walls."
        )
    return mdp, Layout.of_map(rows, ARROWS)
