"""Drawing one grid of states: a colour for each value, and the actions on top."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from rltorch.report import canvas
from rltorch.report.canvas import BLACK, WHITE, Colour
from rltorch.report.layouts import ARROWS, Plan

RAMP = np.array([(247, 251, 240), (186, 228, 188), (103, 194, 197), (43, 140, 190), (8, 64, 129)])  # low to high
WALL = (70, 70, 70)
UNKNOWN = (225, 225, 225)
UNREACHABLE = (244, 204, 204)
TERMINAL = (255, 236, 179)
ACCENT = (213, 94, 0)
WIDTH = 840  # pixels, for all the grids of a row
LEGIBLE, ROOMY = 12, 36  # the sides of the smallest cell that holds an action, and its value too
LABEL = 12  # the size of the text on an axis


class Cells(NamedTuple):
    """Each is [rows, columns]."""

    states: np.ndarray  # -1 for a wall
    values: np.ndarray  # NaN where unknown
    acts: np.ndarray
    unreachable: np.ndarray
    chosen: np.ndarray | None  # bool [rows, columns, actions]
    path: set[int]  # the states to mark


def ramp(shares: np.ndarray) -> np.ndarray:
    """The colours for values between 0 and 1."""
    stops = np.linspace(0, 1, len(RAMP))
    return np.stack([np.interp(shares, stops, channel) for channel in RAMP.T], -1).astype(np.uint8)


def draw(plan: Plan, cells: Cells, low: float, high: float) -> Image.Image:
    shares = np.nan_to_num((cells.values - low) / (high - low or 1), posinf=1, neginf=0)
    colours = ramp(shares)
    special = {UNKNOWN: np.isnan(cells.values), UNREACHABLE: cells.unreachable, TERMINAL: ~cells.acts}
    for colour, where in (*special.items(), (WALL, cells.states < 0)):
        colours[where] = colour
        shares[where] = 0
    rows, columns = cells.states.shape
    side = max(1, min(40 if len(plan.grids) > 1 else 64, WIDTH // max(rows, columns * plan.across)))
    image = Image.fromarray(colours).resize((columns * side, rows * side), Image.Resampling.NEAREST)
    if side >= LEGIBLE:
        pen = _Pen(image, plan, cells, side)
        for row, column in np.argwhere(cells.states >= 0).tolist():
            pen.cell(row, column, WHITE if shares[row, column] > 0.6 else BLACK)
        pen.borders()
    return _with_axes(image, plan, side) if plan.row_labels else image


class _Pen:
    def __init__(self, image: Image.Image, plan: Plan, cells: Cells, side: int) -> None:
        self.image, self.plan, self.cells, self.side = image, plan, cells, side
        self.draw = ImageDraw.Draw(image)
        self.roomy = side >= ROOMY

    def cell(self, row: int, column: int, ink: Colour) -> None:
        cells, side = self.cells, self.side
        state, value, acts = int(cells.states[row, column]), float(cells.values[row, column]), cells.acts[row, column]
        x, y = (column + 0.5) * side, (row + 0.5) * side
        box = (column * side, row * side, (column + 1) * side, (row + 1) * side)
        self.draw.rectangle(box, ACCENT if state in cells.path else None, WHITE)
        mark = self.plan.marks.get(state)
        if not acts:
            canvas.write(self.image, x, y, mark or "", 11, ink)
            return
        if mark and self.roomy:  # a letter fits in the corner, clear of the arrows
            canvas.write(self.image, x - 0.34 * side if len(mark) == 1 else x, y - 0.33 * side, mark, 11, ink)
        if cells.unreachable[row, column] or math.isnan(value):
            canvas.write(self.image, x, y, "x" if cells.unreachable[row, column] else "?", 12)
            return
        if cells.chosen is not None:
            actions = cells.chosen[row, column].nonzero()[0].tolist()
            self.actions(x, y - 0.1 * side if self.roomy else y, actions, ink)
        if self.roomy:
            canvas.write(self.image, x, y if cells.chosen is None else y + 0.32 * side, _brief(value), 11, ink)

    def actions(self, x: float, y: float, actions: list[int], ink: Colour) -> None:
        """Tied arrows are smaller, and point away from the centre."""
        glyphs = [self.plan.glyphs[action] for action in actions]
        size, offset = self.side * (0.18 if self.roomy else 0.3), 0.0
        if len(glyphs) > 1:
            size, offset = 0.55 * size, size
        for dx, dy in (ARROWS[glyph] for glyph in glyphs if glyph in ARROWS):
            cx, cy, back = x + offset * dx, y + offset * dy, 0.7 * size
            corners = [(cx - back * (dx + side * dy), cy - back * (dy + side * dx)) for side in (1, -1)]
            self.draw.polygon([(cx + size * dx, cy + size * dy), *corners], ink)
        letters = "/".join(glyph.strip() for glyph in glyphs if glyph not in ARROWS)
        height = 13 if self.roomy else 11
        if letters and canvas.width(letters, height) > self.side:
            letters = "*" if len(glyphs) > 1 else f"{actions[0]}"
        if letters:
            canvas.write(self.image, x, y, letters, height, ink)

    def borders(self) -> None:
        """Walls; and between the axes of a chart, where the action changes."""
        for row, column in self.plan.fences:
            self.edge((row, column + 1), (row + 1, column + 1), WALL)
        if self.cells.chosen is None or not self.plan.row_labels:
            return
        first, known = self.cells.chosen.argmax(-1), self.cells.acts & ~np.isnan(self.cells.values)
        for row, column in np.argwhere((first[:, 1:] != first[:, :-1]) & known[:, 1:] & known[:, :-1]).tolist():
            self.edge((row, column + 1), (row + 1, column + 1), ACCENT)
        for row, column in np.argwhere((first[1:] != first[:-1]) & known[1:] & known[:-1]).tolist():
            self.edge((row + 1, column), (row + 1, column + 1), ACCENT)

    def edge(self, start: tuple[int, int], end: tuple[int, int], colour: Colour) -> None:
        ends = [(column * self.side, row * self.side) for row, column in (start, end)]
        self.draw.line(ends, colour, 4 if self.roomy else 2)


def _brief(value: float) -> str:
    if abs(value) < 1:
        return f"{round(value, 2) + 0.0:.2f}"
    return f"{value:.3g}" if abs(value) < 999 else f"{value:.0f}"


def _with_axes(image: Image.Image, plan: Plan, side: int) -> Image.Image:
    """As many labels as fit."""
    line = LABEL + 6
    rows = list(enumerate(plan.row_labels))[:: math.ceil(line / side)]
    longest = canvas.width(max(plan.column_labels, key=len, default=""), LABEL)
    columns = list(enumerate(plan.column_labels))[:: math.ceil((longest + 6) / side)]
    left = max(canvas.width(words, LABEL) for _, words in rows) + 6
    framed = Image.new("RGB", (left + image.width + max(longest - side, 0) // 2, image.height + line), WHITE)
    framed.paste(image, (left, 0))
    for k, words in rows:
        canvas.write(framed, left / 2, max((k + 0.5) * side, LABEL / 2), words, LABEL)
    for k, words in columns:
        canvas.write(framed, left + (k + 0.5) * side, image.height + line / 2, words, LABEL)
    return framed
