"""Maps of values with policy arrows. Pillow draws them in milliseconds, so every run can have one."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from rltorch.envs.problem import Layout
from rltorch.results.result import Result

RAMP = np.array([(247, 251, 240), (186, 228, 188), (103, 194, 197), (43, 140, 190), (8, 64, 129)])  # low to high
WALL, UNKNOWN, UNREACHABLE, TERMINAL, PATH = (
    (70, 70, 70),
    (225, 225, 225),
    (244, 204, 204),
    (255, 236, 179),
    (213, 94, 0),
)
ARROWS = {"^": (0, -1), ">": (1, 0), "v": (0, 1), "<": (-1, 0)}
GAP, LINE = 14, 20


class Map(NamedTuple):
    title: str
    values: Tensor  # [states], NaN where unknown
    actions: Tensor | None = None  # [states]
    path: bool = False  # whether to mark where the arrows lead from the start


def of_setting(result: Result, setting: int) -> Image.Image:
    """The setting's best run, beside the truth if that is known."""
    run, evaluated = result.best(setting), result.estimates == "policy"
    values = result.v[run].masked_fill(~result.visited[run], math.nan)
    maps = [
        Map(
            f"{result.setting_label(setting)}, run {int(result.runs[run[1], 1])}",
            values,
            None if evaluated else result.actions[run],
        )
    ]
    if result.true_v is not None and result.optimal_actions is not None and result.steps:
        maps.append(
            Map(
                "exact" if evaluated else "optimal",
                result.true_v[setting],
                None if evaluated else result.optimal_actions[setting],
            )
        )
    return draw(result, maps)


def draw(result: Result, maps: list[Map]) -> Image.Image:
    """Maps on one colour scale."""
    layout = result.layout or _plain_layout(result)
    grids = np.array(layout.grids)
    shown = np.concatenate([m.values.numpy()[grids[(grids >= 0) & result.acts.numpy()[grids]]] for m in maps])
    shown = shown[np.isfinite(shown)]
    scale = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)
    blocks = []
    for m in maps:
        panels = [
            _titled(_grid(result, layout, grid, m, scale), title)
            for grid, title in zip(grids, layout.titles or [""] * len(grids), strict=True)
        ]
        blocks.append(_titled(_tiled(panels, 4), m.title, size=16))
    return _tiled(
        [_tiled(blocks, 1 if blocks[0].width > 1.6 * blocks[0].height else 2), _legend(*scale)], 1, margin=GAP
    )


def _plain_layout(result: Result) -> Layout:
    """States in reading order, with their names and actions if there are few."""
    states = len(result.acts)
    width = states if states <= 8 else math.ceil(math.sqrt(states))
    grid = [[s if s < states else -1 for s in range(first, first + width)] for first in range(0, states, width)]
    names = {s: result.observation_space.label(s) for s in range(states)} if states <= 400 else {}
    marks = {s: _shortened(name, 10) for s, name in names.items() if len(name) <= 10 or not name.startswith("(")}
    glyphs = [f" {_shortened(result.action_space.label(a), 8)} " for a in range(result.action_space.size)]
    return Layout([grid], glyphs, marks)


def _shortened(words: str, most: int) -> str:
    return words if len(words) <= most else words[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, found without the time that importing it takes. Pillow's own has no accents."""
    path = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, size - 1, layout_engine=ImageFont.Layout.BASIC)


@cache
def _stamp(words: str, size: int) -> Image.Image:
    """Text as a mask. Most of a map's text repeats, and rendering is the slow part."""
    mask = Image.new("L", (int(_font(size).getlength(words)) + 2, size + 4))
    ImageDraw.Draw(mask).text((1, 0), words, fill=255, font=_font(size))
    return mask


def _write(image: Image.Image, x: float, y: float, words: str, size: int, ink: tuple[int, ...] = (0, 0, 0)) -> None:
    mask = _stamp(" ".join(words.split()), size)
    image.paste(ink, (int(x - mask.width / 2), int(y - mask.height / 2)), mask)


def _colours(shares: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(shares, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T], -1).astype(
        np.uint8
    )


def _grid(result: Result, layout: Layout, grid: np.ndarray, m: Map, scale: tuple[float, float]) -> Image.Image:
    values, acts, cut_off = m.values.numpy()[grid], result.acts.numpy()[grid], result.unreachable.numpy()[grid]
    shares = np.nan_to_num((values - scale[0]) / (scale[1] - scale[0] or 1), posinf=1, neginf=0)
    colours = _colours(shares)
    for mask, colour in ((np.isnan(values), UNKNOWN), (cut_off, UNREACHABLE), (~acts, TERMINAL), (grid < 0, WALL)):
        colours[mask], shares[mask] = colour, 0
    cell = max(1, min(40 if len(layout.grids) > 1 else 64, 800 // max(grid.shape)))
    image = Image.fromarray(colours).resize((grid.shape[1] * cell, grid.shape[0] * cell), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(image)
    on_path = _path(layout, grid, m.actions) if m.path and m.actions is not None else set()
    for row, column in np.argwhere(grid >= 0).tolist() if cell >= 12 else ():
        state, value, roomy = int(grid[row, column]), values[row, column], cell >= 36
        x, y, ink = (
            (column + 0.5) * cell,
            (row + 0.5) * cell,
            (255, 255, 255) if shares[row, column] > 0.6 else (0, 0, 0),
        )
        pen.rectangle(
            (column * cell, row * cell, (column + 1) * cell, (row + 1) * cell),
            PATH if state in on_path else None,
            "white",
        )
        if state in layout.marks and (roomy or not acts[row, column]):
            _write(image, x, y - 0.33 * cell * acts[row, column], layout.marks[state], 11, ink)
        if not acts[row, column]:
            continue
        if cut_off[row, column] or math.isnan(value):
            _write(image, x, y, "x" if cut_off[row, column] else "?", 12)
            continue
        if roomy:
            _write(
                image,
                x,
                y + (0.3 * cell if m.actions is not None else 0),
                f"{value + 0.0:.2f}" if abs(value) < 1 else f"{value:.3g}" if abs(value) < 999 else f"{value:.0f}",
                11,
                ink,
            )
        if m.actions is not None:
            glyph, y, r = (
                layout.glyphs[int(m.actions[state])],
                y - 0.08 * cell * roomy,
                0.18 * cell if roomy else 0.3 * cell,
            )
            if glyph in ARROWS:
                dx, dy = ARROWS[glyph]
                pen.polygon(
                    [
                        (x + r * dx, y + r * dy),
                        *((x - r * (dx + side * dy) * 0.7, y - r * (dy + side * dx) * 0.7) for side in (1, -1)),
                    ],
                    ink,
                )
            elif roomy:
                _write(image, x, y, glyph, 13, ink)
    return _labelled(image, layout, cell) if layout.row_labels else image


def _path(layout: Layout, grid: np.ndarray, actions: Tensor) -> set[int]:
    states: set[int] = set()
    row, column = np.argwhere(grid == next(state for state, mark in layout.marks.items() if mark == "S"))[0]
    while (
        0 <= row < grid.shape[0]
        and 0 <= column < grid.shape[1]
        and (state := int(grid[row, column])) not in states
        and layout.marks.get(state) != "G"
    ):
        states.add(state)
        dx, dy = ARROWS[layout.glyphs[int(actions[state])]]
        row, column = row + dy, column + dx
    return states


def _labelled(image: Image.Image, layout: Layout, cell: int) -> Image.Image:
    framed = Image.new("RGB", (image.width + LINE, image.height + LINE), "white")
    framed.paste(image, (LINE, 0))
    for k, words in enumerate(layout.row_labels):
        _write(framed, LINE / 2, (k + 0.5) * cell, words, 12)
    for k, words in enumerate(layout.column_labels):
        _write(framed, LINE + (k + 0.5) * cell, image.height + LINE / 2, words, 12)
    return framed


def _titled(image: Image.Image, title: str, size: int = 13) -> Image.Image:
    if not title:
        return image
    framed = Image.new("RGB", (max(image.width, _stamp(title, size).width), image.height + size + 10), "white")
    framed.paste(image, ((framed.width - image.width) // 2, size + 10))
    _write(framed, framed.width / 2, size / 2 + 3, title, size)
    return framed


def _tiled(images: list[Image.Image], across: int, margin: int = 0) -> Image.Image:
    rows = [images[first : first + across] for first in range(0, len(images), across)]
    widths, heights = (
        [sum(i.width + GAP for i in row) - GAP for row in rows],
        [max(i.height for i in row) + GAP for row in rows],
    )
    sheet = Image.new("RGB", (max(widths) + 2 * margin, sum(heights) - GAP + 2 * margin), "white")
    for r, row in enumerate(rows):
        for c, image in enumerate(row):
            sheet.paste(
                image, ((sheet.width - widths[r]) // 2 + sum(i.width + GAP for i in row[:c]), margin + sum(heights[:r]))
            )
    return sheet


def _legend(low: float, high: float) -> Image.Image:
    legend = Image.new("RGB", (300, 14), "white")
    legend.paste(Image.fromarray(_colours(np.tile(np.linspace(0, 1, 160), (14, 1)))), (70, 0))
    _write(legend, 35, 7, f"{low + 0.0:.4g}", 12)
    _write(legend, 265, 7, f"{high + 0.0:.4g}", 12)
    return legend
