"""What a fused loop could not honour is refused, with the line to blame, and leaves no mark."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from rltorch import fuse
from rltorch.fuse import tracer

LANES = 7  # as many as the first example has, so that no mistake shows merely as a wrong shape


def refusal(rule, table=None):
    """Why a step that stores `rule(table, lane, x)` is refused."""
    table = torch.ones(LANES, 3) if table is None else table

    def step(lanes):
        lane, x = lanes
        table[lane, 0] = x + 1
        result = rule(table, lane, x)
        return lane, x if result is None or result.shape != x.shape else result

    with pytest.raises(fuse.Unsupported) as caught:
        fuse.fused_loop(step, (torch.arange(LANES, dtype=torch.int32), torch.zeros(LANES)))
    assert (table == 1).all()
    return str(caught.value)


def swallowed(table):
    try:
        table.zero_()
    except Exception:
        return None


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda table, lane, x: table.mul_(0.5), "whole table"),
        (lambda table, lane, x: table.__imul__(0.5), "whole table"),
        (lambda table, lane, x: table.__setitem__(slice(None), 0), "whole table"),
        (lambda table, lane, x: table.__setitem__((slice(None), 1), x), "whole table"),
        (lambda table, lane, x: table[0].add_(1), "whole table"),
        (lambda table, lane, x: table.data.clamp_(max=0), "whole table"),
        (lambda table, lane, x: table[:, 1].add_(x), "whole table"),
        (lambda table, lane, x: table.index_put_((lane,), x[:, None]), "whole table"),
        (lambda table, lane, x: functional.threshold(table, 5, 0, inplace=True), "whole table"),
        (lambda table, lane, x: torch.nn.init.constant_(table, 3), "whole table"),
        (lambda table, lane, x: torch._foreach_mul_([table], 2), "whole table"),
        (lambda table, lane, x: torch.add(table, 1, out=table), "out="),
        (lambda table, lane, x: setattr(table, "data", table * 2), "memory"),
        (lambda table, lane, x: table.numpy().fill(0), "memory"),
        (lambda table, lane, x: np.exp(x), "memory"),
        (lambda table, lane, x: x + table.max(), "a read of a table"),
        (lambda table, lane, x: x + table[0, 0], "a read of a table"),
        (lambda table, lane, x: x + float(table[0, 0]), "a read of a table"),
        (lambda table, lane, x: x + table[:, 0], "a read of a table"),
        (lambda table, lane, x: x + table.sum(1)[lane], "a read of a table"),
        (lambda table, lane, x: x + table[1][lane & 1], "view of part"),
        (lambda table, lane, x: x + torch.randn_like(x), "randn_like"),
        (lambda table, lane, x: x + torch.rand_like(x), "rand_like"),
        (lambda table, lane, x: x + torch.empty(len(x)).normal_(), "normal"),
        (lambda table, lane, x: functional.dropout(x), "dropout"),
        (lambda table, lane, x: x + random.random(), "changes from call to call"),
        (lambda table, lane, x: x + np.random.normal(), "changes from call to call"),  # noqa: NPY002
        (lambda table, lane, x: x / len(x), "size of the batch"),
        (lambda table, lane, x: x + torch.ones(LANES), "fails on a batch of 11"),
        (lambda table, lane, x: x if x.sum(-1) else -x, "batch dimension"),
    ],
)
def test_a_refusal_names_the_cause_and_the_line(rule, reason):
    generators = random.getstate(), torch.get_rng_state()
    message = refusal(rule)
    assert reason in message
    assert message.endswith(f"({__file__}, line {rule.__code__.co_firstlineno})")
    assert random.getstate() == generators[0]
    assert torch.equal(torch.get_rng_state(), generators[1])


def test_a_refusal_cannot_be_caught():
    assert "whole table" in refusal(lambda table, lane, x: swallowed(table))


def test_every_random_op_of_pytorch_is_known():
    for name in {*dir(torch), *dir(torch.Tensor)}:
        op = getattr(torch.ops.aten, name, None) if not name.startswith("_") else None
        tags = [tag for overload in getattr(op, "overloads", list)() for tag in getattr(op, overload).tags]
        recurrent = name in ("gru", "lstm", "rnn_relu", "rnn_tanh") or name.endswith("_rnn")
        if torch.Tag.nondeterministic_seeded in tags and not recurrent:
            assert tracer.RANDOM.fullmatch(name.strip("_")), name


CALLS = 0


class Rules:
    total = 0

    def __init__(self):
        self.calls, self.seen, self.last = 0, [], None
        self.counts, self.rate = np.zeros(3), torch.tensor(1.0)
        self.generator, self.ticks = np.random.default_rng(0), itertools.count()
        self.options = SimpleNamespace(steps={"taken": 0})

    def counter(self, x):
        self.calls += 1
        return x / self.calls

    def late_change(self, x):
        self.calls += 1
        return x if self.calls < 1000 else -x

    def nested_counter(self, x):
        self.options.steps["taken"] += 1

    def class_counter(self, x):
        Rules.total += 1

    def global_counter(self, x):
        global CALLS
        CALLS += 1

    def history(self, x):
        self.seen.append(x)

    def array(self, x):
        self.counts[1] += 1

    def decay(self, x):
        self.rate = self.rate * 0.99

    def seldom(self, x):
        return -x if self.generator.random() < 1e-6 else x

    def previous(self, x):
        last, self.last = self.last, x * 2
        return x if last is None else x + last

    def counter_in_a_loop(self, x):
        ticks = itertools.count()
        return fuse.repeat(x.int(), lambda i, _, y: y + next(ticks), x)

    def scratch_table(self, x):
        self.last = torch.zeros(5)
        fuse.store(self.last, (x.int(),), x)


@pytest.mark.parametrize("name", [name for name in vars(Rules) if not name.startswith("_") and name != "total"])
def test_state_kept_in_python_is_refused_and_put_back(name):
    rules = Rules()
    method = getattr(rules, name)
    assert __file__ in refusal(lambda table, lane, x: method(x))
    assert (rules.calls, rules.seen, rules.last, rules.options.steps) == (0, [], None, {"taken": 0})
    assert (CALLS, Rules.total, rules.counts.sum(), rules.rate) == (0, 0, 0, 1)
    assert rules.generator.random() == np.random.default_rng(0).random()


def test_a_cache_and_an_attribute_that_is_set_before_it_is_read_are_not_state():
    memory = SimpleNamespace(squares=None, doubled=None)

    def step(x):
        if memory.squares is None:
            memory.squares = torch.zeros(50, dtype=torch.int32).add_(torch.arange(50) ** 2)
        memory.doubled = 2 * x
        return memory.squares[memory.doubled]

    lanes = torch.arange(4, dtype=torch.int32)
    fuse.fused_loop(step, lanes).advance(1)
    assert lanes.tolist() == [0, 4, 16, 36]


def test_the_lanes_may_not_be_read_other_than_as_the_argument():
    lanes = torch.arange(4, dtype=torch.int32)
    with pytest.raises(fuse.Unsupported, match="a read of"):
        fuse.fused_loop(lambda x: x + lanes[0] + 1, lanes)
