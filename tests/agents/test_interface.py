"""A user's own agent gets all that ours get, and its mistakes are named."""

import ast
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TD, assert_same_runs, trainer

import rltorch
from rltorch import MDP, Agent, Array, Values
from rltorch.config import plugins
from rltorch.fuse.rng import Draws

approx = pytest.approx
SMALL = {"env": "gridworld", "env.time_limit": 6, "steps": 60, "seeds": 3, "log_points": 2}


class MyQ(Agent):
    def setup(self, states, actions):
        self.Q = Values(states, actions)

    def learn(self, t, random):
        self.Q.update((t.state, t.action), t.reward + t.discount * self.Q[t.next_state].amax(-1))


class Maxmin(Agent):
    tables: int = 2

    def setup(self, states, actions):
        self.Q = Values(states, self.tables, actions)

    def action_values(self, state):
        return self.Q[state].amin(1)

    def learn(self, t, random):
        best = self.action_values(t.next_state).amax(-1)
        self.Q.update((t.state, random.integer(self.tables), t.action), t.reward + t.discount * best)


class Curious(MyQ):
    """Counts, a float field, a number worked out in setup, and its own choice of action."""

    bonus: float = 1.0

    explores = False

    def setup(self, states, actions):
        super().setup(states, actions)
        self.N = Array(states, actions, dtype=int)
        self.total = Array()
        self.weight = 2 * self.bonus

    def act(self, state, random):
        return random.argmax(self.Q[state] + self.weight / (self.N[state] + 1))

    def learn(self, t, random):
        self.N[t.state, t.action] += 1
        self.total.value += t.reward
        super().learn(t, random)


class Replay(MyQ):
    """An inner loop whose length differs between runs, with draws inside it."""

    def setup(self, states, actions):
        super().setup(states, actions)
        self.memory, self.reward = Array(100, 3, dtype=int), Array(100)
        self.replayed = Array(dtype=int)

    def learn(self, t, random):
        stored = self.clock.steps
        self.memory[stored - 1] = torch.stack([t.state, t.action, torch.where(t.terminated, -1, t.next_state)], -1)
        self.reward[stored - 1] = t.reward

        def replay(i, count):
            k = random.integer(stored)
            state, action, following = self.memory[k].unbind(-1)
            rest = torch.where(following < 0, 0.0, self.Q[following.clamp(min=0)].amax(-1))
            self.Q.update((state, action), self.reward[k] + self.gamma * rest)
            return count + 1

        self.replayed.value += rltorch.repeat(t.state % 3, replay, 0)


def agent(learn=None, setup=None, **more):
    """MyQ, with something more to do on each step."""

    def learn_too(self, t, random):
        MyQ.learn(self, t, random)
        learn(self, t)

    def setup_too(self, states, actions):
        MyQ.setup(self, states, actions)
        vars(self).update(setup(states))

    methods = ({"learn": learn_too} if learn else {}) | ({"setup": setup_too} if setup else {})
    return type("Mine", (MyQ,), methods | more)


def test_a_copy_of_q_learning_is_q_learning():
    keys = {"env": "frozen_lake", "steps": 2000, "seeds": 3, "q_init": [0, 1]}
    mine = rltorch.train(algo=MyQ, **keys)
    assert mine.backend == "fused"
    assert_same_runs(mine, rltorch.train(algo="q_learning", **keys))
    assert mine.tables["Q"].data_ptr() == mine.q.data_ptr()


@pytest.mark.parametrize(
    "keys", [{"algo": Maxmin, "algo.tables": 3}, {"algo": Curious, "algo.bonus": [-1, 3]}, {"algo": Replay}], ids=str
)
def test_fused_equals_eager_and_resumes(keys):
    fused = rltorch.train(**keys, **SMALL, backend="fused")
    eager = rltorch.train(**keys, **SMALL, backend="eager")
    assert_same_runs(fused, eager)
    torch.testing.assert_close(fused.tables, eager.tables, rtol=0, atol=0)

    rltorch.train(**keys, **SMALL | {"steps": 25}, out="run")
    torch.testing.assert_close(rltorch.train(**keys, resume="run", steps=60).tables, fused.tables, rtol=0, atol=0)
    torch.testing.assert_close(rltorch.load("run").tables, fused.tables, rtol=0, atol=0)


def test_tables_and_fields_reach_the_result():
    grid = rltorch.train(algo=Curious, **SMALL, **{"algo.bonus": [-1, 3]})
    assert grid.tables["N"].shape == (2, 3, 9, 4)
    assert (grid.tables["N"].sum((2, 3)) == 60).all()
    assert (grid.tables["total"] == -60).all()
    assert not grid.tables["N"][..., ~grid.legal].any()
    assert not torch.equal(grid.q[0], grid.q[1])
    assert torch.equal(grid.q[1], rltorch.train(algo=Curious, **SMALL, **{"algo.bonus": 3}).q[0])
    assert rltorch.train(algo=Maxmin, **SMALL, **{"algo.tables": 4}).tables["Q"].shape == (1, 3, 9, 4, 4)


def test_an_agent_an_environment_and_a_metric_come_from_outside_the_package(run_command):
    Path("mine.py").write_text(
        "import rltorch\n"
        "class Shrunk(rltorch.Agent):\n"
        "    share: float = 1.0\n"
        "    def setup(self, states, actions):\n"
        "        self.Q = rltorch.Values(states, actions)\n"
        "    def learn(self, t, random):\n"
        "        self.Q.update((t.state, t.action), self.share * t.reward)\n"
        "def coin(prize: float = 1):\n"
        "    return rltorch.MDP([0], [0], [0], [1], [prize], [True])\n"
        "def bias(run):\n"
        "    return (run.q - run.optimal.q).mean((1, 2))\n"
    )
    run_command("algo=mine:Shrunk algo.share=[0.5,1] env=mine:coin env.prize=8 metrics=[mine.bias] steps=500 out=run")
    result = rltorch.load("run")
    assert result.metrics["bias"].mean(1).tolist() == approx([-4, 0], abs=1e-4)
    assert result.curves["bias"].y[1, 0, 1].item() == approx(-8 * 0.9**10)
    assert len(result.curves["bias"].x) == 51
    assert rltorch.compare("run", metric="bias").winners[0].entry.params["algo.share"] == 1


def test_the_transition_holds_the_true_next_state_and_its_row_is_zero_after_termination():
    def note(self, t):
        self.arrived[t.next_state] = True
        self.worth[t.next_state] = self.Q[t.next_state].sum(-1) + 1

    mine = agent(note, lambda states: {"arrived": Array(states, dtype=bool), "worth": Array(states)})
    result = rltorch.train(algo=mine, env=MDP([0], [0], [1], [1], [5], [True]), q_init=7, steps=3, seeds=1)
    assert result.tables["arrived"].flatten().tolist() == [False, True]
    assert result.tables["worth"].flatten().tolist() == [0, 1]


def test_an_agent_runs_live_with_masks():
    keys = {"env.model": "live", "env.action_mask": True, "eval_episodes": 1, "horizon": 5, "steps": 90, "seeds": 2}
    result = rltorch.train(algo=Curious, **keys)
    assert (result.tables["N"].sum((2, 3)) == 90).all()
    assert not result.tables["N"][..., ~rltorch.make_mdp("taxi", **{"env.action_mask": True}).legal].any()
    assert rltorch.train(algo=Replay, **keys).tables["replayed"].min() > 0


@pytest.mark.parametrize("backend", ["fused", "eager"])
def test_a_bad_index_stays_in_its_own_table_and_is_reported(backend):
    def stray(self, t):
        self.N[torch.where(self.clock.steps > 40, t.state + 9, t.state)] += 1

    built = trainer(algo=agent(stray, lambda states: {"N": Array(states)}), **SMALL, backend=backend)
    built.compile(pytest.fail)
    built.loop.advance(60)
    assert (built.driver.blueprint.agent.N.whole.sum(-1) == 60).all()
    with pytest.raises(rltorch.UserError, match=r"index outside N, whose shape is \[9\]"):
        built.check(endless=100)


@pytest.mark.parametrize("backend", ["fused", "eager"])
@pytest.mark.parametrize("budget", [{"steps": 60}, {"steps": None, "episodes": 9}], ids=str)
def test_an_agent_may_keep_count_in_act_which_is_called_once_for_each_action(backend, budget):
    def act(self, state, random):
        self.choices.value += 1
        return self.behaviour(state).sample(random)

    mine = agent(setup=lambda states: {"choices": Array(dtype=int)}, act=act)
    result = rltorch.train(algo=mine, **SMALL | budget, backend=backend)
    assert torch.equal(result.tables["choices"].double(), result.metrics["steps"] + 1)


def test_adding_counts_every_copy_that_shares_a_table():
    mine = agent(lambda self, t: self.N.add(t.state, 1), lambda states: {"N": Array(states)})
    assert (rltorch.train(algo=mine, **SMALL | {"steps": 63}, num_envs=5).tables["N"].sum(-1) == 63).all()


class Forgetful(Agent):
    def setup(self, states, actions):
        self.Q = Values(states, actions)


def count_in_a_tensor(self, t):
    self.N[t.state.long()] += 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": Forgetful}, r"Forgetful needs a method learn"),
        ({"algo": Agent}, r"needs a method setup"),
        ({"algo": dict}, r"not a subclass of rltorch.Agent"),
        ({"algo": Maxmin, "algo.tabels": 3}, r"Did you mean algo.tables"),
        ({"algo": Maxmin, "algo.tables": [2, 3]}, r"a whole number"),
        ({"algo": agent(depth=3), "algo.depth": 4}, r"Declare it as depth: int"),
        ({"algo": Curious, "explore.epsilon": 0.5}, r"no effect.*chooses its own actions"),
        ({"algo": agent(action_values=lambda self, s: self.Q[s].amax(-1))}, r"has shape \[batch\]. .*\[batch, 4\]"),
        (
            {"algo": agent(lambda self, t: self.Q.update((t.state, t.action), self.Q[t.state]))},
            r"test_interface.py, line \d+: .* has shape \[batch, 4\]",
        ),
        ({"algo": agent(lambda self, t: self.Q.update(t.state, t.reward))}, r"a cell takes 2 indices"),
        ({"algo": agent(lambda self, t: self.Q[t.reward])}, r"an index must be an integer"),
        ({"algo": agent(lambda self, t: setattr(self, "calls", 1))}, r"line \d+: self.calls is assigned outside setup"),
        ({"algo": agent(lambda self, t: self.Q.whole.mul_(0.5)), "backend": "fused"}, r"test_interface.py, line \d+"),
        ({"algo": agent(count_in_a_tensor, lambda states: {"N": torch.zeros(states)})}, r"as an rltorch.Array"),
        ({"algo": agent(act=lambda self, state, random: state * 0)}, r"illegal or does not exist"),
        ({"algo": agent(lambda self, t: self.Q[t.state][t.action])}, r"write Q\[s, a\], not Q\[s\]\[a\]"),
        ({"algo": agent(lambda self, t: 1 if t.terminated else 0)}, r"interface.py, line \d+: .*use torch.where"),
        ({"algo": agent(lambda self, t: self.Q[t.next_state, t.next_action])}, r"set chooses_first = True"),
        ({"algo": agent(action_value=lambda self, state: self.Q[state])}, r"Did you mean action_values"),
        ({"algo": Curious, "num_envs": 2}, r"cannot share its tables"),
        ({"algo": agent(lambda self, t: bool(self.gamma > 0.5)), "gamma": [0.1, 0.9]}, r"torch.where in place of if"),
    ],
)
def test_a_mistake_gets_a_short_error(keys, message):
    with pytest.raises(rltorch.UserError, match=message) as error:
        rltorch.train(**keys, **SMALL)
    assert len(str(error.value)) < 250


@pytest.mark.parametrize("backend", ["auto", "eager"])
def test_code_that_mixes_runs_is_refused_and_other_eager_code_is_not(backend):
    def toward(worth):
        return agent(lambda self, t: self.Q.update((t.state, t.action), t.discount * worth(self.Q[t.next_state])))

    keys = SMALL | {"env.blocked": "stay", "backend": backend}
    with pytest.raises(rltorch.UserError, match="mixes the runs"):
        rltorch.train(algo=toward(torch.max), **keys)
    with pytest.warns(UserWarning, match="the op median") if backend == "auto" else nullcontext():
        assert rltorch.train(algo=toward(lambda q: q.median(-1).values), **keys).finished


def test_draws_come_in_rows_too():
    random = rltorch.Random(Draws(torch.arange(20_000).int()))
    assert random.normal(size=3).T.cov().numpy() == approx(torch.eye(3).numpy(), abs=0.04)
    assert random.uniform(2, 4, size=3).mean(0).tolist() == approx([3] * 3, abs=0.02)
    assert random.weighted(torch.tensor([1.0, 3.0])).float().mean().item() == approx(0.75, abs=0.015)


def test_a_table_outside_the_agent_is_never_fused():
    seen = torch.zeros(9)

    def mark(self, t):
        seen[t.state] = 1.0

    with pytest.warns(UserWarning, match="eagerly.*not one of the agent's tables"):
        assert rltorch.train(algo=agent(mark), **SMALL).backend == "eager"


@pytest.mark.filterwarnings("ignore:Running eagerly")
def test_a_rule_that_counts_its_calls_or_draws_from_torch_runs_eagerly_and_repeats():
    calls = []

    def counting(nxt):
        calls.append(1)
        return nxt.q.amax(-1) / len(calls)

    assert rltorch.train(algo=counting, **SMALL).backend == "eager"

    def noisy(nxt):
        return nxt.q.amax(-1) + torch.randn_like(nxt.q[:, 0])

    first, again, other = (rltorch.train(algo=noisy, **SMALL, seed=seed).q for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_an_edited_agent_is_neither_pooled_nor_resumed():
    def version(factor):
        return agent(lambda self, t: self.Q.update((t.state, t.action), factor * t.reward))

    results = [rltorch.train(algo=version(f), seed=k, out=f"run{k}", **SMALL) for k, f in enumerate((1, 1, 2))]
    assert [len(entry.runs) for entry in rltorch.compare(results).entries] == [6, 3]
    with pytest.raises(rltorch.UserError, match="has changed"):
        rltorch.train(algo=version(2), resume="run0", steps=300)


def test_a_setting_that_diverges_is_marked_and_the_others_finish():
    class Greedy(MyQ):
        factor: float = 1.0

        def learn(self, t, random):
            self.Q.update((t.state, t.action), t.reward + self.factor * self.Q[t.state, t.action])

    keys = {"algo": Greedy, "env": "gridworld", "env.time_limit": 9, "seeds": 2}
    for budget in ({"steps": 5000}, {"episodes": 600}):
        result = rltorch.train(**keys, **budget, **{"algo.factor": [0.5, 1000]})
        assert result.metrics["greedy_return"][1].isnan().all()
        assert any("algo.factor=1000 diverged" in note for note in result.notes)
        assert torch.equal(result.q[0], rltorch.train(**keys, **budget, **{"algo.factor": 0.5}).q[0])
        assert result.best()[0] == 0
        assert "diverged in 1 of the settings" in str(rltorch.compare(result))
    with pytest.raises(rltorch.UserError, match="stopped being finite"):
        rltorch.train(**keys, **{"algo.factor": 1000})


@pytest.mark.parametrize("name", TD)
def test_the_textbook_agents_are_short(name):
    assert len(plugins.built_in("algo")[name].read_text().splitlines()) < 30


def test_no_code_depends_on_the_name_of_an_agent_or_a_task():
    names = {*plugins.built_in("algo"), *plugins.built_in("env")} - {"file", "custom"}
    own = {*plugins.built_in("algo").values(), *plugins.built_in("env").values(), ROOT / "rltorch/results/format_1.py"}
    found = [
        (path.name, node.value)
        for path in {*(ROOT / "rltorch").rglob("*.py")} - own
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and node.value in names
    ]
    assert found == []


class CountsOldFlags(MyQ):
    """A flag is added after its own storage has been overwritten."""

    def setup(self, states, actions):
        super().setup(states, actions)
        self.flag, self.seen = Array(dtype=bool), Array(dtype=int)

    def learn(self, t, random):
        super().learn(t, random)
        was = self.flag.value
        self.flag.value = t.action == 0
        self.seen.value += was


class CountsAcrossCopies(MyQ):
    """A flag is added after copies have waited for each other."""

    def setup(self, states, actions):
        super().setup(states, actions)
        self.N, self.own = Array(states, dtype=int), Array(dtype=int, per="copy")

    def learn(self, t, random):
        hit = (t.action == 0).int()
        self.N.add(t.state, hit)
        super().learn(t, random)
        self.own.value = self.N[t.state] + hit
        self.N.add(t.next_state, self.own.value & 1)


class CountsInALoop(MyQ):
    """A flag is added in a later stage of a loop."""

    def setup(self, states, actions):
        super().setup(states, actions)
        self.memory, self.seen = Array(8, dtype=int), Array(dtype=int)

    def learn(self, t, random):
        super().learn(t, random)
        self.memory[self.clock.steps % 8] = t.state

        def recall(i, seen):
            heads = (random.uniform() < 0.5).int()
            return seen + self.memory[random.integer(8)] + heads

        self.seen.value = rltorch.repeat(5, recall, self.seen.value)


class AveragesWhatItHasSeen(MyQ):
    """A NaN equals nothing, though it is on its way to a table of values."""

    def setup(self, states, actions):
        super().setup(states, actions)
        self.mean, self.total, self.visits = Values(states), Array(states), Array(states)

    def learn(self, t, random):
        super().learn(t, random)
        self.total.add(t.state, t.reward)
        self.visits.add(t.state, 1.0)
        mean = self.total[t.next_state] / self.visits[t.next_state]
        self.mean.put(t.next_state, mean, where=mean == mean)


@pytest.mark.parametrize(
    ("algo", "num_envs"), [(CountsOldFlags, 1), (CountsAcrossCopies, 5), (CountsInALoop, 1), (AveragesWhatItHasSeen, 1)]
)
def test_flags_and_nans_mean_the_same_compiled(algo, num_envs):
    keys = SMALL | {"algo": algo, "seeds": 33, "threads": 1, "num_envs": num_envs}
    fused, eager = (rltorch.train(**keys, backend=backend) for backend in ("fused", "eager"))
    torch.testing.assert_close(fused.tables, eager.tables, rtol=0, atol=0)
    assert len(fused.tables) > 1


def test_an_agent_that_alters_the_reward_in_place_leaves_the_returns_true():
    class InPlace(MyQ):
        def learn(self, t, random):
            target = t.reward
            target += 0.5
            self.Q.update((t.state, t.action), target)

    result = rltorch.train(algo=InPlace, env="frozen_lake", episodes=6, seeds=2, backend="fused")
    assert set(result.episode_return.flatten().tolist()) <= {0, 1}
