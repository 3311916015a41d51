import mmap
import platform
import sys

import llvmlite.binding as llvm
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rltorch import fuse
from rltorch.fuse import cpu, numerics, pages, rng
from rltorch.fuse.check import check_against_eager
from rltorch.fuse.plan import Plan
from rltorch.fuse.trace import trace


def shared_counter(groups, group, columns):
    """A step in which the lanes of a group see each other's writes."""
    table = torch.zeros(groups, 5, columns)
    owner = torch.arange(groups * group, dtype=torch.int32) // group

    def step(lanes):
        owner, noise, total = lanes
        noise = noise * 1103515245 + 12345
        cell = (owner, (noise >> 16) & 3)
        before = table[cell]
        fuse.accumulate(table, cell, before * -0.01 + noise[:, None] * 1e-9)
        seen = fuse.rarely(noise > 2**30, lambda: table[cell][:, -1], otherwise=before[:, 0])
        return owner, noise, total + seen

    return step, (owner, torch.arange(len(owner), dtype=torch.int32), torch.zeros(len(owner))), table


@given(st.integers(1, 40), st.sampled_from([1, 2, 3, 8, 33, 130]), st.integers(1, 9), st.integers(1, 3))
def test_any_shape_of_batch_matches_eager(groups, group, columns, threads):
    step, lanes, table = shared_counter(groups, group, columns)
    fuse.fused_loop(step, lanes, group, threads).advance(6)
    eager_step, eager_lanes, eager_table = shared_counter(groups, group, columns)
    fuse.EagerLoop(eager_step, eager_lanes).advance(6)
    torch.testing.assert_close((table, lanes), (eager_table, eager_lanes), rtol=0, atol=0)


@pytest.mark.parametrize("plan", [Plan(4, 2, 8), Plan(16, 2, 32), Plan(16, 1, 48), Plan(1, 1, 4)], ids=str)
def test_widths_of_other_processors_match_eager(plan):
    step, lanes, table = shared_counter(21, 4, 7)
    loop = cpu.CpuLoop(trace(step, lanes), lanes, 4, plan, threads=2)
    check_against_eager(loop, step)
    assert not table.any()  # the check leaves no trace
    loop.advance(1)
    assert table.any()


@given(st.sampled_from([1, 3, 70]), st.integers(1, 7), st.integers(0, 2))
def test_a_row_that_is_read_again_shows_the_stores_between(lanes, columns, stores):
    table = torch.zeros(lanes, 2, columns)

    def step(state):
        lane, noise, total = state
        row = (lane, (noise >> 20) & 1)
        before = table[row].amax(-1)
        for _ in range(stores):
            noise = noise * 1103515245 + 12345
            table[lane, (noise >> 16) & 1, (((noise >> 8) & 255) * columns) >> 8] = before + 1
        return lane, noise, total + table[row].sum(-1)

    numbers = torch.arange(lanes, dtype=torch.int32)
    loop = fuse.fused_loop(step, (numbers, numbers * 77777, torch.zeros(lanes)))
    check_against_eager(loop, step, steps=30)
    assert sum(node.op == "load" for node in loop.graph.nodes) == 1


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 instruction sets")
@pytest.mark.parametrize(("name", "feature", "width"), [("haswell", "avx2", 8), ("x86-64", "sse2", 4)])
def test_code_for_older_processors_matches_eager(name, feature, width, monkeypatch):
    if not llvm.get_host_cpu_features().get(feature):
        pytest.skip(f"this processor has no {feature}")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: name)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap({feature: True}))
    monkeypatch.setattr(cpu, "_compile", cpu._compile.__wrapped__)

    def outcome(make_loop):
        table, flags = torch.zeros(37, 4, 6), torch.zeros(37, 5, dtype=torch.bool)

        def step(lanes):
            lane, noise, x = lanes
            noise = noise * 1103515245 + 12345
            row = (lane, (noise >> 16) % 4)

            def body(i, active, x):
                fuse.store(table, (*row, i), numerics.sin(x), where=active)
                return (x * 7.3).floor() % 2.5 + (x + table[row].amax(-1)).round()

            x = fuse.repeat(noise % 7, body, x + noise // (lane + 1) % 3)
            fuse.store(flags, (lane, noise % 5), x > 2, where=noise > 0)
            return lane, noise, fuse.rarely(flags[lane].all(-1), lambda: -x, x) + table[row].argmax(-1)

        lanes = (torch.arange(37, dtype=torch.int32), torch.arange(37, dtype=torch.int32) * 77777, torch.zeros(37))
        loop = make_loop(step, lanes)
        loop.advance(20)
        return loop, (table, flags, lanes)

    loop, fused = outcome(fuse.fused_loop)
    assert loop.plan.width == width
    torch.testing.assert_close(fused, outcome(fuse.EagerLoop)[1], rtol=0, atol=0)


def test_groups_that_are_left_out_stand_still():
    lanes = torch.zeros(50, dtype=torch.int32)
    loop = fuse.fused_loop(lambda x: x + 1, lanes, group=2)
    loop.keep(torch.arange(25) % 3 == 0)
    loop.advance(4)
    assert lanes.tolist() == [4 * (lane // 2 % 3 == 0) for lane in range(50)]


def test_lanes_can_swap_values():
    lanes = (torch.zeros(9), torch.ones(9))
    fuse.fused_loop(lambda x: (x[1], x[0] + x[1]), lanes).advance(10)
    assert (lanes[0].tolist(), lanes[1].tolist()) == ([55] * 9, [89] * 9)


@pytest.mark.parametrize("lanes", [1, 19])
def test_wild_indices_stay_inside_the_table(lanes):
    memory = torch.full((3, 4, 3), -7.0)
    table, index, seen = memory[1].fill_(1), torch.zeros(lanes, dtype=torch.int32), torch.zeros(lanes)

    def step(state):
        index, _ = state
        least = table[index].amin(-1)
        table[index] = least[:, None] + torch.ones(3)
        return index * 69069 + 1_000_000_007, least

    fuse.fused_loop(step, (index, seen)).advance(200)
    assert (memory[[0, 2]] == -7).all()
    assert seen.min() > 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs memory that is reserved lazily")
def test_tables_past_two_billion_cells():
    no_reserve = 0x4000  # only the pages that are touched become real
    memory = mmap.mmap(-1, 4 * 3 * 2**30, flags=mmap.MAP_PRIVATE | no_reserve)
    table = torch.frombuffer(memory, dtype=torch.float32).view(-1, 1024)
    rows = torch.tensor([0, 2**21, 2**21 + 5, len(table) - 1, 17], dtype=torch.int32)

    def step(row):
        table[row, row & 7] = row.float() + 1
        return row

    fuse.fused_loop(step, rows).advance(1)
    assert table[rows, rows & 7].tolist() == (rows + 1).tolist()


@pytest.mark.parametrize("lanes", [1, 3, 40])
@pytest.mark.parametrize("length", [24, 33, 64, 203])
def test_long_rows_are_scanned_and_give_the_eager_answers(length, lanes):
    def run(make_loop):
        table = torch.randint(4, (lanes, 3, length), generator=torch.Generator().manual_seed(length)).float()

        def step(carried):
            lane, count, row, total = carried
            random = rng.Random(rng.Draws(count * 97 + lane))
            best = torch.where((count % 5 == 0)[:, None], 0.0, table[lane, row]).amax(-1)
            table[lane, row, random.choice(table[lane, row] == table[lane, row].amax(-1)[:, None])] = best - 1.5
            chosen = random.choice(table[lane, row] >= (table[lane, row].amax(-1) - count % 4)[:, None])
            return lane, count + 1, chosen % 3, total + best + chosen

        zero = torch.zeros(lanes, dtype=torch.int32)
        carried = (torch.arange(lanes).int(), zero.clone(), zero.clone(), zero.float())
        loop = make_loop(step, carried, table)
        loop.advance(60)
        return loop, (carried, table)

    loop, fused = run(lambda step, carried, table: fuse.fused_loop(step, carried, nan_free=[table]))
    torch.testing.assert_close(fused, run(lambda step, carried, _: fuse.EagerLoop(step, carried))[1], rtol=0, atol=0)
    assert {node.attr.scan for node in loop.graph.nodes if node.op == "load"} == {"maximum", "eq", "ge"}


def assert_fused_equals_eager(build, steps=20, **keys):
    """`build()` gives a step, its lanes and its tables."""
    step, *fused = build()
    loop = fuse.fused_loop(step, fused[0], **keys)
    loop.advance(steps)
    step, *eager = build()
    fuse.EagerLoop(step, eager[0]).advance(steps)
    torch.testing.assert_close(fused, eager, rtol=0, atol=0)
    return loop


@pytest.mark.parametrize(("rows", "length"), [(1, 1), (7, 1), (16, 1), (33, 1), (150, 1), (256, 1), (61, 2), (9, 5)])
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_every_entry_of_a_small_table_is_found(rows, length, dtype):
    table = (torch.randperm(rows * length, generator=torch.Generator().manual_seed(0)) - 9).to(dtype).view(rows, -1)
    lanes = (torch.arange(300, dtype=torch.int32) % rows, [torch.zeros(300, dtype=dtype) for _ in range(length)])
    loop = fuse.fused_loop(lambda x: (x[0], list(table[x[0]].unbind(1))), lanes)
    table += 1  # it is read when the loop runs, and not when it compiles
    loop.advance(1)
    assert torch.stack(lanes[1], 1).equal(table[lanes[0]])
    assert ("vpermi2var" in loop.code.source) == loop.plan.avx512


@given(st.integers(1, 15), st.sampled_from([1, 4, 9, 70]), st.sampled_from([torch.float32, torch.int64, torch.bool]))
def test_rows_are_read_whole_where_loads_may_pass_their_end(length, lanes, dtype):
    def build():
        table = pages.zeros(lanes, 3, length, dtype=dtype, device=torch.device("cpu"))

        def step(state):
            lane, noise, total = state
            row = table[lane, (noise >> 8) % 3]
            table[lane, (noise >> 12) % 3, (noise >> 16) % length] = (noise >> 28).to(dtype)
            return lane, noise * 1103515245 + 12345, total * 3 + (row * torch.arange(1, length + 1)).sum(1).int()

        numbers = torch.arange(lanes, dtype=torch.int32)
        return step, (numbers, numbers * 77777, numbers * 0), table

    assert_fused_equals_eager(build)


@pytest.mark.parametrize("length", [4, 5, 6, 8, 9])
def test_a_lone_lane_breaks_ties_as_eager_does(length):
    def build():
        table = torch.zeros(1, length)

        def step(state):
            lane, count, total = state
            random, row = rng.Random(rng.Draws(count)), table[lane]
            best, other = random.argmax(row), random.choice(row == row[:, 1:2])
            table[lane, best] = row.amax(-1) - count % 3
            return lane, count + 1, total * 3 + best + length * other

        return step, tuple(torch.zeros(1, dtype=torch.int32) for _ in range(3)), table

    loop = assert_fused_equals_eager(build, steps=200)
    assert any(node.op == "flags" for node in loop.graph.nodes) == (5 <= length <= 8)


def test_rarely_takes_a_tree_of_any_dtypes():
    def build():
        def step(state):
            noise, rest = state
            fresh = lambda: {"wide": noise.double() / 3, "flag": ~rest["flag"]}  # noqa: E731
            return noise * 1103515245 + 12345, fuse.rarely(noise > 2**31 * 0.97, fresh, rest)

        rest = {"wide": torch.zeros(20).double(), "flag": torch.zeros(20, dtype=torch.bool)}
        return step, (torch.arange(20, dtype=torch.int32) * 77777, rest)

    assert assert_fused_equals_eager(build, steps=50).lanes[1]["flag"].any()


@given(st.integers(1, 700), st.integers(2, 4), st.integers(0, 30_000))
def test_blocks_that_take_turns_each_get_all_their_steps(lanes, threads, steps):
    counts = torch.zeros(lanes, dtype=torch.int32)
    fuse.fused_loop(lambda x: x + 1, counts, threads=threads).advance(steps)
    assert (counts == steps).all()
