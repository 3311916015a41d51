"""Gridworlds: a map, and the rules for moving on it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rltorch.envs.problem import Layout
from rltorch.errors import UserError
from rltorch.exact.mdp import MDP, check_size

ACTIONS, ARROWS = ["up", "right", "down", "left"], "^>v<"
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
TURNS = np.array([0, -1, 1])  # a move goes as meant, or slips to one side or the other

Blocked = Literal["illegal", "stay"]
Hazard = Literal["end", "restart", "pass"]


@dataclass(frozen=True)
class Rules:
    """A move pays `step_reward`, unless it enters a goal or a hazard, which pay their own instead."""

    blocked: Blocked = "stay"
    step_reward: float = -1
    goal_reward: float = -1
    hazard_reward: float = -100
    hazard: Hazard = "end"
    slip: float = 0
    wind: tuple[int, ...] | int = 0  # how far a move from each column is blown upward


DYNA = Rules(step_reward=0, goal_reward=1)  # of the mazes in Sutton and Barto's chapter 8


def build(
    rows: list[str], rules: Rules, later_rows: list[str] | None = None, change_at: int | None = None
) -> tuple[MDP, Layout]:
    check_size(len(rows) * len(rows[0]), len(ACTIONS))
    grid = _Grid(rows, rules, "env.map")
    if later_rows is None and change_at is None:
        return grid.model(grid.legal), Layout.of_map(rows, ARROWS)
    if later_rows is None or change_at is None:
        raise UserError("env.later_map and env.change_at need each other. Give both, or neither.")
    later = _Grid(later_rows, rules, "env.later_map")
    if later.shape != grid.shape:
        raise UserError(
            f"env.later_map has {later.shape[0]} rows of {later.shape[1]} cells, and env.map {grid.shape[0]} of "
            f"{grid.shape[1]}. Make them equal."
        )
    # One table serves both maps, and a copy that stands where a wall appears must be able to step off.
    legal = (grid.free | later.free)[:, None] & (grid.moves | later.moves)
    mdp = grid.model(legal)
    mdp.later = (change_at, later.model(legal, stranded=later.cut_off(legal)))
    drawn = np.where(later.wall, np.where(grid.wall, "#", "X"), later.cells).reshape(grid.shape)
    return mdp, Layout.of_map(["".join(row) for row in drawn], ARROWS, walls="#")


def destinations(height: int, width: int, wind: tuple[int, ...] | int = 0) -> np.ndarray:
    """[states, actions]: where each move leads on an open grid, whose edges stop it."""
    row, column = np.divmod(np.arange(height * width)[:, None], width)
    rise = np.broadcast_to(wind, width)[column]
    return np.asarray(
        (row + MOVES[:, 0] - rise).clip(0, height - 1) * width + (column + MOVES[:, 1]).clip(0, width - 1)
    )


class _Grid:
    """States count row by row, walls included."""

    def __init__(self, rows: list[str], rules: Rules, key: str) -> None:
        self.rules, self.shape = rules, (len(rows), len(rows[0]))
        self.cells = np.array(list("".join(rows)))
        self.wall = np.isin(self.cells, ["X", "#"])
        self.starts = np.flatnonzero(self.cells == "S")
        self.free = np.isin(self.cells, ["S", ".", "H"] if rules.hazard == "pass" else ["S", "."])

        here = np.arange(len(self.cells))[:, None]
        ahead = destinations(*self.shape, rules.wind)
        self.to = np.where(self.wall[ahead], here, ahead)  # [states, actions]
        leaves = self.to != here
        walled_in = ~leaves.any(1, keepdims=True)
        self.moves = leaves | walled_in | (rules.blocked == "stay")  # [states, actions]: legal, were the cell free
        self.legal = self.free[:, None] & self.moves
        self._check_reachable(key)

    def model(self, legal: np.ndarray, stranded: np.ndarray | None = None) -> MDP:
        """From a `stranded` state, any move leads back to a start."""
        rules = self.rules
        chances = np.array([1 - rules.slip, rules.slip / 2, rules.slip / 2])
        state, action, turn = (legal[:, :, None] & (chances > 0)).nonzero()
        to = self.to[state, (action + TURNS[turn]) % len(ACTIONS)]
        goal, hazard = self.cells[to] == "G", self.cells[to] == "H"
        reward = np.select([goal, hazard], [rules.goal_reward, rules.hazard_reward], rules.step_reward)
        ends = goal | (hazard & (rules.hazard == "end"))

        # A move that sends the agent back becomes one outcome for each start.
        restarts = hazard & (rules.hazard == "restart")
        if stranded is not None:
            restarts |= stranded[state] & ~ends
        copies = np.where(restarts, len(self.starts), 1)
        source = np.repeat(np.arange(len(to)), copies)
        to = to[source]
        to[restarts[source]] = np.tile(self.starts, restarts.sum())
        probability = chances[turn] / copies
        return MDP(
            state[source],
            action[source],
            to,
            probability[source],
            reward[source],
            ends[source],
            start=(self.cells == "S") / len(self.starts),
            states=len(self.cells),
            actions=ACTIONS,
        )

    def cut_off(self, legal: np.ndarray) -> np.ndarray:
        """[states]: those from which these moves lead to no goal."""
        state, action = legal.nonzero()
        onward = self.free[self.to[state, action]] | (self.cells[self.to[state, action]] == "G")
        state, action = state[onward], action[onward]
        backward = sparse.csr_matrix((np.ones(len(state)), (self.to[state, action], state)), (len(self.cells),) * 2)
        distance = csgraph.dijkstra(backward, indices=np.flatnonzero(self.cells == "G"), min_only=True)
        return np.asarray(distance == np.inf)

    def _check_reachable(self, key: str) -> None:
        if len(stuck := self.starts[self.cut_off(self.legal)[self.starts]]):
            row, column = divmod(int(stuck[0]), self.shape[1])
            raise UserError(
                f"{key}, row {row + 1}, column {column + 1}: every goal is unreachable from this start. "
                "Open a way through the walls and hazards."
            )
