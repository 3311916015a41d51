"""The check of a GPU's kernel refuses wrong ones only, and needs little memory."""

from dataclasses import replace

import llvmlite.binding as llvm
import pytest
import torch

from rltorch import fuse
from rltorch.fuse import check, cuda


def as_on_a_gpu(step, lanes, group=1):
    loop = fuse.fused_loop(step, lanes, group)
    loop.plan = replace(loop.plan, cuda=True)
    return loop


def batch(groups, group=1):
    numbers = torch.arange(groups * group, dtype=torch.int32)
    return numbers // group, numbers * 7654321


def with_carry(table, carry, scale):
    """A step that keeps its rounding error as the bits of a float."""

    def step(lanes):
        owner, noise = lanes
        change = scale((noise >> 20).float())
        new = table[owner] + change
        carry[owner] = (change - (new - table[owner])).view(torch.int32)
        table[owner] = new
        return owner, noise * 1103515245 + 12345

    return step


@pytest.mark.parametrize(("factor", "right"), [(1 / 3000, True), (1 / 3300, False)])
def test_a_difference_in_rounding_passes_and_a_real_one_does_not(factor, right):
    table, carry = torch.ones(40), torch.zeros(40, dtype=torch.int32)
    loop = as_on_a_gpu(with_carry(table, carry, lambda x: x / 3000), batch(40))
    eager = with_carry(table, carry, lambda x: x * factor)
    if right:
        check.check_against_eager(loop, eager)
    else:
        with pytest.raises(fuse.Unsupported, match="differ from eager"):
            check.check_against_eager(loop, eager)
    assert (table == 1).all()
    assert not carry.any()


def test_racing_stores_may_fall_either_way():
    table = torch.zeros(3)

    def racing(order):
        def step(lanes):
            owner, noise = lanes
            table[order(owner)] = order(noise).float()
            return owner, noise * 1103515245 + 12345

        return step

    check.check_against_eager(as_on_a_gpu(racing(lambda x: x), batch(3, 8), 8), racing(lambda x: x.flip(0)))


def test_only_the_first_groups_are_run_and_copied(monkeypatch):
    table, carry = torch.ones(5000), torch.zeros(5000, dtype=torch.int32)
    step = with_carry(table, carry, torch.abs)
    loop, sizes, clone = as_on_a_gpu(step, batch(5000)), [], torch.Tensor.clone
    monkeypatch.setattr(torch.Tensor, "clone", lambda x: sizes.append(len(x)) or clone(x))
    check.check_against_eager(loop, step)
    assert max(sizes) == check.MOST_GROUPS
    assert (table == 1).all()
    loop.advance(3)
    assert (table > 1).all()


@pytest.mark.parametrize(("hip", "capability", "reason"), [("6.2", (9, 0), "AMD"), (None, (6, 0), "6.0.*need 7.5")])
def test_a_card_that_cannot_run_the_kernels_is_named(hip, capability, reason, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    with pytest.raises(fuse.Unsupported, match=reason):
        cuda.check_card(torch.device("cuda"))


def test_an_old_llvmlite_is_named(monkeypatch):
    monkeypatch.setattr(llvm, "llvm_version_info", (15, 0, 7))
    with pytest.raises(fuse.Unsupported, match="pip install -U llvmlite"):
        fuse.fused_loop(lambda x: x + 1, torch.zeros(3))
