"""An environment as the rest of rltorch knows it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rltorch.envs.spaces import Integers, Names, Space
from rltorch.exact.mdp import MDP


@dataclass(frozen=True)
class Layout:
    """How to draw the states: as one or more grids."""

    grids: list[list[list[int]]]  # [grid][row][column]: a state, or -1 for a wall
    glyphs: list[str]  # for each action: one of ^ > v < for an arrow, or a letter
    marks: dict[int, str] = field(default_factory=dict)  # letters on states, such as S and G
    titles: list[str] = field(default_factory=list)
    row_labels: list[str] = field(default_factory=list)
    column_labels: list[str] = field(default_factory=list)

    @classmethod
    def of_map(cls, rows: list[str], glyphs: str, walls: str = "X#", plain: str = ".F") -> "Layout":
        width = len(rows[0])
        grid = [[-1 if cell in walls else r * width + c for c, cell in enumerate(row)] for r, row in enumerate(rows)]
        return cls([grid], list(glyphs), {s: cell for s, cell in enumerate("".join(rows)) if cell not in walls + plain})


@dataclass(frozen=True)
class Problem:
    """Has an `mdp` to step as tensors, or else a way to `make` real copies."""

    name: str
    identity: str  # equal for problems whose results can be compared
    observations: Space
    actions: Space
    time_limit: int | None
    mdp: MDP | None = None
    make: Callable[[], Any] | None = None
    masked: bool = False  # whether real copies report info["action_mask"]
    why: str = "its dynamics are a table"  # the reason for one way of stepping or the other
    layout: Layout | None = None
    options: dict[str, Any] = field(default_factory=dict)  # for every `reset` of a real copy
    partial: bool = False  # whether an observation hides state, so that the optimum is only an upper bound
    model_checksum: str = ""  # of a discovered model, which can differ where `identity` does not
    notes: tuple[str, ...] = ()  # warnings for the user

    @classmethod
    def of(cls, name: str, mdp: MDP, time_limit: int | None, layout: Layout | None = None) -> "Problem":
        observations = Names(mdp.state_names) if mdp.state_names else Integers(mdp.n_states)
        if layout:  # on a map, actions stay numbers, as Gymnasium's do
            actions: Space = Integers(mdp.n_actions, labels=mdp.action_names)
        else:
            actions = Names(mdp.action_names) if mdp.action_names else Integers(mdp.n_actions)
        limit = time_limit or mdp.time_limit
        return cls(name, f"{mdp.fingerprint()}, time limit {limit}", observations, actions, limit, mdp, layout=layout)
