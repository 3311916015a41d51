"""Masked stores, inner loops and the early exit, against their eager definitions."""

import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rltorch import fuse
from rltorch.fuse import cpu, cuda, pages, passes, repeats
from rltorch.fuse.emit import Emitter
from rltorch.fuse.plan import Plan
from rltorch.fuse.trace import trace

SIZE, CPU = 8, torch.device("cpu")
PLANS = {"one lane": Plan(1, 1, 1), "one vector": Plan(4, 1, 4), "three vectors": Plan(8, 3, 24)}


def shuffled(noise):
    return noise * 1103515245 + 12345


def digit(noise, shift=16):
    return (noise >> shift) & (SIZE - 1)


def masked_store(table, lane, noise):
    before = table[lane].amax(-1)
    fuse.store(table, (lane, digit(noise)), before + 1, where=noise > 0)
    fuse.store(table, (lane, 3), before * 0.5, where=noise > 2**30)
    return table[lane][:, 3] + table[lane, digit(noise, 20)] + table[lane].amin(-1)


def masked_row(table, lane, noise):
    fuse.store(table, (lane,), table[lane].flip(-1) + digit(noise)[:, None], where=noise < 0)
    return table[lane, 1]


def sweep(count_of):
    def program(table, lane, noise):
        def body(i, active, carry):
            total, noise, unread, fixed = carry
            cell = (lane, digit(noise))
            total = total * 0.5 + table[cell] + table[lane].amax(-1) * 0.01 + fixed
            fuse.store(table, cell, total * 0.25 + i, where=active)
            return total, shuffled(noise), unread + 1, fixed

        before = table[lane, 0]
        total, *_ = fuse.repeat(count_of(noise), body, (before, noise, noise, digit(noise).float()))
        table[lane, 7] = total
        return total + before + table[lane, 0]

    return program


def nested(table, lane, noise):
    def outer(i, active, row):
        def inner(j, running, seen):
            value = fuse.rarely(digit(noise) == j, lambda: table[lane, i], otherwise=row[:, 0])
            fuse.store(table, (lane, j), value * 0.5 + 1, where=running & (value < 9))
            return seen ^ (value > 1)

        seen = fuse.repeat(torch.where(active, i + 1, 0), inner, noise > 0)
        return row.flip(-1) + seen[:, None]

    return fuse.repeat(digit(noise, 24), outer, table[lane, :2])[:, 0]


def nested_in_a_constant_count(table, lane, noise):
    return fuse.repeat(torch.full_like(lane, 2), lambda i, _, x: x * 0.1 + nested(table, lane, noise + i), noise * 0.0)


def search(table, lane, noise):
    def body(i, active, place):
        fuse.store(table, (lane, place), table[lane, place] + 1, where=active)
        return (place + 3) & 7

    def found(place):
        return table[lane, place] > digit(noise, 22)

    return fuse.repeat(torch.full_like(lane, 6), body, digit(noise), until=found).float()


def swap(table, lane, noise):
    table[lane, 0] = noise.float()
    return fuse.repeat(digit(noise), lambda i, _, x: (x[1], x[0] + x[1]), (table[lane, 0], torch.ones(len(lane))))[0]


def masked_addition(table, lane, noise):
    fuse.accumulate(table, (lane, digit(noise)), noise * 1e-9, where=noise > 0)
    return table[lane].amax(-1)


def independent_passes(lists, most):
    """Each pass adds to a cell that a list names, and the loop finds the last pass that names a certain one."""
    lists.copy_(torch.randint(SIZE, lists.shape, generator=torch.Generator().manual_seed(0)))

    def program(table, lane, noise):
        def body(i, active, found):
            cell, amount = lists[lane, i % lists.shape[1] if most > lists.shape[1] else i].unbind(-1)
            fuse.accumulate(table, (lane, cell), (amount - i) * (noise * 1e-10), where=active)
            return torch.where(cell == digit(noise), i, found)

        return fuse.repeat((noise >> 8) % most, body, -lane) + table[lane, 0]

    return program


def loads_that_lead_to_each_other(count):
    links = torch.randint(50, (50, 2), dtype=torch.int32, generator=torch.Generator().manual_seed(0))

    def program(table, lane, noise):
        def body(i, active, carry):
            near, far = links[(noise + i * 7) % 50].unbind(-1)
            is_odd = (far & 1) == 1
            cell = (lane, links[near, 1] & 7)
            total = torch.where(is_odd, carry[0], 1.0) * 0.5 + table[cell] * 0.25 + far
            fuse.store(table, cell, total, where=active)
            return total, near

        total, near = fuse.repeat(torch.full_like(lane, count), body, (table[lane, 0], lane))
        return total + near

    return program


PROGRAMS = {
    "masked addition": masked_addition,
    "independent passes": independent_passes(pages.zeros(29, 40, 2, dtype=torch.int32, device=CPU), 40),
    "independent passes at a table's very end": independent_passes(torch.zeros(29, 20, 2, dtype=torch.int32), 20),
    "more independent passes than can wait": independent_passes(torch.zeros(29, 9, 2, dtype=torch.int32), 150),
    "loads that lead to each other": loads_that_lead_to_each_other(3),
    "more such loads than a stage takes": loads_that_lead_to_each_other(37),
    "masked store": masked_store,
    "masked row": masked_row,
    "constant count": sweep(lambda noise: torch.full_like(noise, 3)),
    "mostly equal counts": sweep(lambda noise: (noise > -(2**31) * 0.97).int() * 3),
    "differing counts": sweep(lambda noise: digit(noise, 24) - 1),
    "mostly no count": sweep(lambda noise: torch.where(digit(noise, 27) == 0, 20 + digit(noise), 0)),
    "nested": nested,
    "nested in a constant count": nested_in_a_constant_count,
    "until": search,
    "swap": swap,
}


def build(program, lanes=29):
    table = torch.zeros(lanes, SIZE)

    def step(state):
        lane, noise, total = state
        return lane, shuffled(noise), total * 0.5 + program(table, lane, noise)

    numbers = torch.arange(lanes, dtype=torch.int32)
    return step, (numbers, shuffled(numbers * 7654321), torch.zeros(lanes)), table


def assert_equal_to_eager(program, plan):
    step, lanes, table = build(program)
    graph = trace(step, lanes, reread="if hit" if plan == "one lane" else "never")
    cpu.CpuLoop(graph, lanes, 1, PLANS[plan], threads=1).advance(9)
    eager_step, eager_lanes, eager_table = build(program)
    fuse.EagerLoop(eager_step, eager_lanes).advance(9)
    assert table.any()
    torch.testing.assert_close((table, lanes), (eager_table, eager_lanes), rtol=0, atol=0)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_matches_eager(name, plan):
    assert_equal_to_eager(PROGRAMS[name], plan)


def test_loops_are_known_for_what_they_are():
    def loop_of(name):
        step, lanes, _ = build(PROGRAMS[name])
        return next(node for node in trace(step, lanes, reread="never").nodes if node.op == "repeat")

    names = ["independent passes", "loads that lead to each other", "constant count", "differing counts", "swap"]
    assert [name for name in names if passes.sole_addition(loop_of(name).body)] == ["independent passes"]
    assert [name for name in names if repeats.is_staged(loop_of(name))] == ["loads that lead to each other"]


PLACES, COUNTS = st.integers(0, 2), st.sampled_from(["constant", "masked", "random", "until"])
STATEMENTS = st.recursive(
    st.tuples(st.sampled_from(["row", "cell", "rare", "store", "masked store", "add", "shuffle"]), PLACES),
    lambda inner: st.tuples(st.tuples(COUNTS, PLACES), st.lists(inner, min_size=1, max_size=5)),
    max_leaves=8,
)


def interpret(statements, table, lane, noise, x, active):
    """Places repeat, so that rows are read again after stores and loops."""
    halves = table.view(-1, 2, SIZE // 2)
    for kind, argument in statements:
        if isinstance(kind, tuple):
            kind, place = kind
            small = digit(noise, 20 + place) & 3
            count = {"masked": torch.where(small > 0, 2, 0).int(), "random": small}.get(kind, torch.full_like(lane, 2))

            def body(i, inner, carry, statements=argument):
                return interpret(statements, table, lane, *carry, inner)

            until = (lambda carry: table[lane, digit(carry[0])] > carry[1]) if kind == "until" else None
            noise, x = fuse.repeat(count * active, body, (noise, x), until)
            continue
        row = (lane, digit(noise, 12 + argument) & 1)
        cell = (*row, digit(noise, 18 + argument) & 3)
        if kind == "row":
            x = x * 0.5 + halves[row].amax(-1)
        elif kind == "cell":
            x = x * 0.25 - halves[cell]
        elif kind == "rare":
            x = fuse.rarely(noise > 2**30, lambda row=row: halves[row], x[:, None].expand(-1, 4)).amin(-1)
        elif kind == "add":
            fuse.accumulate(halves, cell, torch.where(active, x.clamp(-1, 1), 0))
        elif kind == "shuffle":
            noise = shuffled(noise)
        else:
            fuse.store(halves, cell, x % 7 + 1, where=active if kind == "store" else active & (noise < 0))
    return noise, x


@given(st.lists(STATEMENTS, min_size=3, max_size=7), st.sampled_from(list(PLANS)))
@settings(max_examples=12, phases=[Phase.generate])  # shrinking would compile thousands of programs
def test_any_program_matches_eager(statements, plan):
    def program(table, lane, noise):
        everyone = torch.ones_like(lane, dtype=torch.bool)
        return interpret([("row", 0), *statements, ("row", 0), ("store", 1)], table, lane, noise, lane * 1.0, everyone)[
            1
        ]

    assert_equal_to_eager(program, plan)


@pytest.mark.parametrize("name", ["masked row", "nested", "until"])
def test_program_compiles_for_cuda(name):
    step, lanes, _ = build(PROGRAMS[name])
    ptx = cuda.ptx(Emitter(trace(step, lanes, busy=lambda x: x[1] > 0), cuda.plan_for(1)).source)
    assert ".entry run" in ptx
    assert ".local" not in ptx


def test_a_loop_carries_only_what_changes_and_is_read():
    step, lanes, _ = build(PROGRAMS["differing counts"])
    (loop,) = [node for node in trace(step, lanes).nodes if node.op == "repeat"]
    assert len(loop.body.results) == 2


@pytest.mark.parametrize("group", [4, 50])
def test_lanes_that_share_a_table_may_store_under_a_mask_and_read_in_a_loop(group):
    def outcome(make_loop):
        table = torch.zeros(2, SIZE)

        def step(state):
            owner, noise, _ = state
            fuse.store(table, (owner, digit(noise)), noise.float(), where=noise > 2**30)
            return owner, shuffled(noise), fuse.repeat(digit(noise), lambda i, _, x: x + table[owner, i], noise * 1.0)

        numbers = torch.arange(2 * group, dtype=torch.int32)
        lanes = (numbers // group, shuffled(numbers * 7654321), torch.zeros(2 * group))
        make_loop(step, lanes).advance(5)
        return table, lanes

    fused = outcome(lambda step, lanes: fuse.fused_loop(step, lanes, group))
    torch.testing.assert_close(fused, outcome(fuse.EagerLoop), rtol=0, atol=0)


def test_lanes_that_share_a_table_may_not_write_in_a_loop():
    step, lanes, _ = build(search, lanes=4)
    with pytest.raises(fuse.Unsupported, match="share"):
        fuse.fused_loop(step, lanes, group=2)


def unmasked(table, lane, noise):
    return fuse.repeat(digit(noise), lambda i, _, x: fuse.store(table, (lane, i), x) or x, noise.float())


def unmasked_by_the_outer_loop(table, lane, noise):
    return fuse.repeat(digit(noise), lambda i, _, x: search(table, lane, noise), noise.float())


def escaping(table, lane, noise):
    seen = []
    fuse.repeat(digit(noise), lambda i, _, x: seen.append(x + i) or x, noise)
    return seen[-1].float()


def changed_in_place(table, lane, noise):
    total = noise.float()
    fuse.repeat(digit(noise), lambda i, _, x: total.add_(1) * x, noise.float())
    return total


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (unmasked, "not masked"),
        (unmasked_by_the_outer_loop, "not masked"),
        (escaping, "leaves a loop"),
        (changed_in_place, "in-place"),
        (lambda table, lane, noise: fuse.repeat(lane, lambda i, _, x: x * 0.5, noise), "dtype"),
    ],
)
def test_a_loop_that_would_differ_from_eager_is_refused(program, reason):
    step, lanes, _ = build(program)
    with pytest.raises(fuse.Unsupported, match=reason):
        fuse.fused_loop(step, lanes)


@pytest.mark.parametrize(("lanes", "group"), [(1, 1), (100, 1), (150, 50), (9, None)])
def test_a_loop_stops_once_no_lane_is_busy(lanes, group):
    def busy(state):
        return state[0] < state[1]

    def step(state):
        return state[0] + busy(state), state[1]

    state = (torch.zeros(lanes, dtype=torch.int32), torch.arange(lanes, dtype=torch.int32) * 3 + 41)
    loop = fuse.fused_loop(step, state, group, busy=busy) if group else fuse.EagerLoop(step, state, busy)
    loop.advance(37)
    assert (state[0] == 37).all()
    loop.advance(10**15)
    assert state[0].tolist() == state[1].tolist()
