"""Where each state goes in a picture."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from rltorch.envs.problem import Layout
from rltorch.envs.spaces import Bins, Product, Space

ARROWS = {"^": (0, -1), ">": (1, 0), "v": (0, 1), "<": (-1, 0)}
MAX_GRIDS, MAX_NAMED = 64, 400
TAXI_GLYPHS = list("v^><PD")


@dataclass(frozen=True)
class Plan(Layout):
    """A layout, and what explains it."""

    key: list[str] = field(default_factory=list)  # lines of text below the picture
    fences: list[tuple[int, int]] = field(default_factory=list)  # the rows and columns with a wall on their right

    @property
    def across(self) -> int:
        """How many grids stand side by side."""
        return min(len(self.grids), max(4, math.ceil(math.sqrt(len(self.grids)))))


def plan(layout: Layout | None, observations: Space, actions: Space, states: int) -> Plan:
    """The environment's own layout, or else one that follows its observations."""
    if layout is not None:
        return _taxi(layout) if layout.glyphs == TAXI_GLYPHS else Plan(**vars(layout))
    glyphs = [f" {_shortened(actions.label(action), 8)} " for action in range(actions.size)]  # never an arrow
    if isinstance(observations, Product) and (by_parts := _by_parts(observations, glyphs)):
        return by_parts
    return _in_reading_order(observations, glyphs, states)


def _taxi(layout: Layout) -> Plan:
    from gymnasium.envs.toy_text.taxi import MAP  # a cell is every second character, with a wall or a gap between

    cells = list(itertools.product(range(5), repeat=2))
    depots = {(row, column): MAP[row + 1][2 * column + 1].strip() for row, column in cells}
    marks = {grid[row][column]: mark for grid in layout.grids for (row, column), mark in depots.items() if mark}
    fences = [(row, column) for row, column in cells if column < 4 and MAP[row + 1][2 * column + 2] == "|"]
    key = ["A cell is where the taxi is. R, G, Y and B are the depots. P picks up, and D drops off."]
    return Plan(layout.grids, layout.glyphs, marks, layout.titles, key=key, fences=fences)


def _by_parts(space: Product, glyphs: list[str]) -> Plan | None:
    """The two largest parts as rows and columns, and a grid for each value of the others."""
    sizes = [part.size for part in space.parts]
    names = space.keys or [f"observation[{k}]" for k in range(len(sizes))]
    varying = sorted((k for k, size in enumerate(sizes) if size > 1), key=lambda k: -sizes[k])
    if len(varying) < 2 or math.prod(sizes[k] for k in varying[2:]) > MAX_GRIDS:
        return None
    (down, along), others = sorted(varying[:2]), sorted(varying[2:])
    states = np.arange(space.size).reshape([sizes[k] for k in sorted(varying)])
    order = [sorted(varying).index(k) for k in (*others, down, along)]
    grids = states.transpose(order).reshape(-1, sizes[down], sizes[along])
    labels = {k: [_shortened(space.parts[k].label(i), 10) for i in range(sizes[k])] for k in varying}
    if isinstance(space.parts[down], Bins):  # numbers rise upward
        grids = grids[:, ::-1]
        labels[down].reverse()
    key = [f"Rows: {names[down]}. Columns: {names[along]}."]
    if others:
        key.append(f"A grid for each {', '.join(names[k] for k in others)}.")
    titles = [", ".join(values) for values in itertools.product(*(labels[k] for k in others))]
    return Plan(grids.tolist(), glyphs, {}, titles, labels[down], labels[along], key)


def _in_reading_order(observations: Space, glyphs: list[str], states: int) -> Plan:
    """With their names, if there are few."""
    width = states if states <= 8 else math.ceil(math.sqrt(states))
    grid = np.arange(math.ceil(states / width) * width).reshape(-1, width)
    grid[grid >= states] = -1
    names = {state: observations.label(state) for state in range(states)} if states <= MAX_NAMED else {}
    marks = {state: _shortened(name, 10) for state, name in names.items() if len(name) <= 10 or name[0] != "("}
    return Plan([grid.tolist()], glyphs, marks)


def _shortened(words: str, most: int) -> str:
    return words if len(words) <= most else words[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"
