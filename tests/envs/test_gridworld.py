import pytest
import torch

import rltorch
from rltorch import envs
from rltorch.config import compose

UP, RIGHT, DOWN, LEFT = range(4)


def grid(rows, **keys):
    return rltorch.make_mdp({"name": "gridworld", "map": rows, **keys})


def outcomes(mdp, state, action):
    chosen = mdp.pair == state * 4 + action
    columns = (mdp.next_state, mdp.probability, mdp.reward, mdp.terminated)
    return sorted(zip(*(column[chosen].tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("keys", "value"),
    [({}, -3), ({"step_reward": -2}, -6), ({"goal_reward": 10}, 8), ({"step_reward": 0, "goal_reward": 1}, 1)],
)
def test_a_goal_pays_instead_of_the_step(keys, value):
    assert rltorch.solve(grid(["S..G"], **keys), 1).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("hazard", "expected"),
    [
        ("end", [(1, 1, -7, True)]),
        ("pass", [(1, 1, -7, False)]),
        ("restart", [(0, 0.5, -7, False), (3, 0.5, -7, False)]),
    ],
)
def test_what_follows_a_hazard(hazard, expected):
    mdp = grid(["SHG", "S.."], hazard=hazard, hazard_reward=-7)
    assert outcomes(mdp, 0, RIGHT) == expected
    assert mdp.acts[1] == (hazard == "pass")


def test_a_slip_goes_sideways_and_walls_stop_it():
    mdp = grid([".X.", ".SG", "..."], slip=0.5)
    assert outcomes(mdp, 4, RIGHT) == [(4, 0.25, -1, False), (5, 0.5, -1, True), (7, 0.25, -1, False)]
    assert outcomes(mdp, 4, UP) == []


@pytest.mark.parametrize(
    ("name", "rows", "keys"),
    [
        ("cliff_walking", ["." * 12] * 3 + ["S" + "H" * 10 + "G"], {"hazard": "restart"}),
        (
            "frozen_lake",
            ["SFFF", "FHFH", "FFFH", "HFFG"],
            {"slip": 2 / 3, "step_reward": 0, "goal_reward": 1, "hazard_reward": 0},
        ),
    ],
)
def test_a_map_can_be_one_of_gymnasiums(name, rows, keys):
    ours = grid(rows, blocked="stay", **keys)
    torch.testing.assert_close(rltorch.solve(ours, 0.9).v[ours.acts], rltorch.solve(name, 0.9).v[ours.acts])


def test_a_map_that_changes():
    before, after = ["S.G", ".X.", "..."], ["SXG", "...", "..."]
    mdp = grid(before, later_map=after, change_at=50)
    step, later = mdp.later
    assert (step, later.later) == (50, None)
    assert [rltorch.solve(each, 1).value for each in (mdp, later)] == pytest.approx([-2, -4])
    assert torch.equal(mdp.legal, later.legal)
    assert outcomes(later, 1, DOWN) == [(4, 1, -1, False)]  # off the new wall
    assert outcomes(later, 0, RIGHT) == [(0, 1, -1, False)]
    others = [grid(before), grid(before, later_map=after, change_at=51), grid(before, later_map=before, change_at=50)]
    assert mdp.fingerprint() not in {other.fingerprint() for other in others}


def test_a_copy_that_the_change_shuts_in_goes_back_to_the_start():
    _, later = grid(["..SG"], later_map=[".XSG"], change_at=5).later
    assert outcomes(later, 0, RIGHT) == [(2, 1, -1, False)]


def test_a_cell_that_is_ever_free_is_drawn():
    layout = envs.load(compose.build({"env": "blocking_maze"}).config.env).layout
    assert layout.grids[0][3] == [27, *[-1] * 7, 35]
    assert (layout.marks.get(27), layout.marks[35]) == (None, "X")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"change_at": 5}, "need each other"),
        ({"later_map": ["SG."]}, "need each other"),
        ({"later_map": ["SG"], "change_at": 5}, "1 rows of 2 cells"),
        ({"later_map": ["SXG"], "change_at": 5}, "env.later_map, row 1, column 1: every goal is unreachable"),
        ({"later_map": ["S?G"], "change_at": 5}, "env.later_map, row 1, column 2"),
        ({"hazard_reward": 0}, "no effect on a map with no H"),
        ({"slip": 2}, "env.slip=2"),
    ],
)
def test_faulty_keys(keys, message):
    with pytest.raises(rltorch.UserError, match=message):
        grid(["S.G"], **keys)
