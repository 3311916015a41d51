"""Maps of values and policies. Pillow draws them in milliseconds, so every run can have some."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from rltorch.report import canvas, grids, layouts
from rltorch.report.layouts import ARROWS, Plan
from rltorch.results.result import Result, typical_seed
from rltorch.results.snapshots import Snapshot


class Map(NamedTuple):
    title: str
    values: Tensor  # [states], NaN where unknown
    actions: Tensor | None = None  # [states], negative for none
    path: bool = False  # whether to mark where the arrows lead from the start
    ties: Tensor | None = None  # bool [states, actions], to be drawn in place of `actions`


class Png(NamedTuple):
    data: bytes
    size: tuple[int, int]


def encode(picture: Image.Image) -> Png:
    file = io.BytesIO()
    # With 256 colours it is both smaller and quicker to write.
    picture.quantize(method=Image.Quantize.FASTOCTREE).save(file, "png", compress_level=1)
    return Png(file.getvalue(), picture.size)


def of_setting(result: Result, setting: int) -> Image.Image:
    return draw(result, maps_of(result, setting))


def maps_of(result: Result, setting: int) -> list[Map]:
    """The setting's typical run, beside the truth if that is known."""
    seed, title = typical_seed(result.metrics[result.headline][setting]), result.setting_label(setting)
    if result.steps:
        title += f"\n{_which_seed(result, seed, result.headline)}"
    values = result.v[setting, seed].masked_fill(~result.visited[setting, seed], math.nan)
    maps = [Map(title, values, None if result.estimates == "policy" else result.actions[setting, seed])]
    if result.steps and (truth := exact_map(result, setting)):
        maps.append(truth)
    return maps


def exact_map(result: Result, setting: int, path: bool = False) -> Map | None:
    if result.true_v is None:
        return None
    if result.estimates == "policy":
        return Map("exact", result.true_v[setting])
    if result.optimal_actions is None:
        return None
    ties = None if result.optimal_ties is None else result.optimal_ties[setting]
    return Map("optimal", result.true_v[setting], result.optimal_actions[setting], path, ties)


def of_snapshot(outline: Result, snapshot: Snapshot, axis: str) -> Image.Image:
    unseen = (0, len(outline.acts) - len(snapshot.v))
    values, actions = pad(snapshot.v, unseen, value=math.nan), pad(snapshot.actions, unseen, value=-1)
    title = f"{outline.setting_label(snapshot.setting)}, at {axis} {snapshot.x:,}"
    title += f"\n{_which_seed(outline, snapshot.seed, snapshot.ranking)}"
    return draw(outline, [Map(title, values, None if outline.estimates == "policy" else actions)])


def _which_seed(result: Result, seed: int, metric: str) -> str:
    seeds = len(result.runs)
    return f"seed {seed}, the median of {seeds:,} by {metric}" if seeds > 1 else "the only seed"


def draw(result: Result, maps: list[Map]) -> Image.Image:
    """Maps on one colour scale."""
    plan = layouts.plan(result.layout, result.observation_space, result.action_space, len(result.acts))
    states = np.array(plan.grids)
    deciding = states[(states >= 0) & result.acts.numpy()[states]]
    shown = np.concatenate([each.values.numpy()[deciding] for each in maps])
    shown = shown[np.isfinite(shown)]
    low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)
    blocks = []
    for each in maps:
        panels = [
            canvas.titled(grids.draw(plan, _cells(result, plan, grid, each), low, high), title, 13)
            for grid, title in zip(states, plan.titles or [""] * len(states), strict=True)
        ]
        blocks.append(canvas.titled(canvas.tiled(panels, plan.across), each.title, 16))
    is_wide = blocks[-1].width > 1.6 * blocks[-1].height
    parts = [canvas.tiled(blocks, 1 if is_wide else 2), _legend(low, high)]
    parts += [canvas.line(words, 13) for words in plan.key]
    return canvas.tiled(parts, 1, margin=canvas.GAP)


def _cells(result: Result, plan: Plan, grid: np.ndarray, shown: Map) -> grids.Cells:
    chosen, path = None, set()
    if shown.ties is not None:
        chosen = shown.ties.numpy()[grid]
    elif shown.actions is not None:
        chosen = shown.actions.numpy()[grid][..., None] == np.arange(len(plan.glyphs))
    if shown.path and shown.actions is not None:
        path = _path(plan, grid, shown.actions)
    values, acts, unreachable = (each.numpy()[grid] for each in (shown.values, result.acts, result.unreachable))
    return grids.Cells(grid, values, acts, unreachable, chosen, path)


def _path(plan: Plan, grid: np.ndarray, actions: Tensor) -> set[int]:
    states: set[int] = set()
    row, column = np.argwhere(grid == next(state for state, mark in plan.marks.items() if mark == "S"))[0]
    while 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1]:
        state = int(grid[row, column])
        if state in states or plan.marks.get(state) == "G":
            break
        states.add(state)
        dx, dy = ARROWS[plan.glyphs[int(actions[state])]]
        row, column = row + dy, column + dx
    return states


def _legend(low: float, high: float) -> Image.Image:
    bar = Image.fromarray(grids.ramp(np.tile(np.linspace(0, 1, 160), (16, 1))))
    return canvas.tiled([canvas.line(f"V from {low + 0.0:.4g}", 12), bar, canvas.line(f"to {high + 0.0:.4g}", 12)], 3)
