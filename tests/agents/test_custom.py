import pytest
import torch

import rltorch

KEYS = {"env": "cliff_walking", "steps": 300, "seeds": 4}


def soft(nxt):
    return torch.logsumexp(nxt.params.beta * nxt.q, -1) / nxt.params.beta


@pytest.mark.parametrize(
    ("builtin", "rule"),
    [
        ("q_learning", lambda nxt: nxt.q.max(dim=1).values),
        ("sarsa", lambda nxt: nxt.q.gather(1, nxt.action.unsqueeze(1)).squeeze(1)),
        ("expected_sarsa", lambda nxt: rltorch.expectation(nxt.probs, nxt.q)),
    ],
)
def test_a_builtin_written_by_hand_gives_the_same_table(builtin, rule):
    result = rltorch.train(algo=rule, explore="boltzmann", **KEYS)  # epsilon-greedy's own sum rounds differently
    assert result.backend == "fused"
    assert torch.equal(result.q, rltorch.train(algo=builtin, explore="boltzmann", **KEYS).q)


def test_a_rule_with_a_grid_agrees_with_eager():
    keys = KEYS | {"algo": soft, "algo.params.beta": [1, 5], "explore.epsilon": 1, "env": "gridworld"}
    fused, eager = (rltorch.train(backend=backend, **keys) for backend in ("fused", "eager"))
    torch.testing.assert_close(fused.q, eager.q, rtol=1e-4, atol=1e-5)
    assert fused.q[0].mean() > fused.q[1].mean()
    assert fused.setting_label(1).endswith("soft algo.params.beta=5")


@pytest.mark.parametrize("backend", ["fused", "eager"])
def test_parameters_act_as_numbers_whatever_they_meet(backend):
    def mixed(nxt, w=None):
        w = nxt.params["w"] if w is None else w
        return ((1 - w) * nxt.q).amax(-1) + w * nxt.q.amin(-1)

    keys = KEYS | {"seeds": 2, "backend": backend}  # a batch as long as a row
    grid = rltorch.train(algo=mixed, **keys, **{"algo.params.w": [0.25, 0.5]})
    assert torch.equal(grid.q[1], rltorch.train(algo=lambda nxt: mixed(nxt, 0.5), **keys).q[0])


def test_an_unknown_op_runs_eagerly_and_is_named():
    def median(nxt):
        return nxt.q.median(-1).values

    with pytest.warns(UserWarning, match="eagerly.*the op median"):
        assert rltorch.train(algo=median, **KEYS).backend == "eager"
    with pytest.raises(rltorch.UserError, match=r"backend=fused cannot.*the op median"):
        rltorch.train(algo=median, backend="fused", **KEYS)


@pytest.mark.parametrize("backend", ["auto", "eager"])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda nxt: nxt.q, r"shape \[batch\]"),
        (lambda nxt: nxt.q.amax(-1, keepdim=True), r"shape \[batch\]"),
        (lambda nxt: nxt.q.max(), r"shape \[batch\]"),
        (lambda nxt: nxt.q.amax(0), r"shape \[batch\]"),
        (lambda nxt: nxt.q.max(-1), "returned a max"),
        (lambda nxt: nxt.q.argmax(-1), "one float"),
        (soft, r"\+algo.params.beta="),
        (lambda nxt: nxt.q.mean(-1), "illegal action is -inf"),
        (lambda nxt: (nxt.probs * nxt.q).sum(-1).clamp(min=-99), "stopped being finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:Running eagerly", "ignore:.*count illegal actions")
def test_a_wrong_rule_gets_a_clear_error_and_leaves_no_folder(rule, message, backend, tmp_path):
    with pytest.raises(rltorch.UserError, match=message):
        rltorch.train(algo=rule, env="gridworld", seeds=4, steps=50, backend=backend, out="run")
    assert not (tmp_path / "run").exists()


def test_a_rule_that_counts_illegal_actions_is_pointed_out(recwarn):
    keys = {"env": "gridworld", "steps": 10, "seeds": 1}
    rltorch.train(algo=lambda nxt: rltorch.expectation(nxt.probs, nxt.q), **keys)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="count illegal actions"):
        rltorch.train(algo=lambda nxt: nxt.q.clamp(-10, 10).mean(-1), **keys)


def test_rules_that_differ_only_on_large_values_are_not_pooled():
    def floored(floor):
        return lambda nxt: nxt.q.amax(-1).clamp(min=floor)

    results = [rltorch.train(algo=floored(-floor), seed=floor, steps=10, seeds=2) for floor in (5, 500)]
    assert len(rltorch.compare(results).entries) == 2


def test_an_edited_rule_is_neither_pooled_nor_resumed():
    def scaled(factor):
        return lambda nxt: factor * nxt.q.amax(-1)

    keys = {"env": "gridworld", "steps": 100, "seeds": 2}
    results = [rltorch.train(algo=scaled(f), seed=k, out=f"run{k}", **keys) for k, f in enumerate((1, 1, 0.5))]
    assert [len(entry.runs) for entry in rltorch.compare(results).entries] == [4, 2]
    assert rltorch.train(algo=scaled(1), resume="run0", steps=200).steps == 400
    with pytest.raises(rltorch.UserError, match="rule has changed"):
        rltorch.train(algo=scaled(0.5), resume="run0", steps=300)
