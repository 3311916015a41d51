"""Visiting every state that an environment can reach."""

import math
import random
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from rltorch.envs.gym.discovery.branches import Branches
from rltorch.envs.gym.discovery.inert import Ages
from rltorch.envs.gym.discovery.sandbox import Arrival, Sandbox
from rltorch.envs.gym.discovery.signals import Carried, Doubt, Pinned
from rltorch.envs.gym.discovery.snapshots import Snapshot

MAX_CALLS = 1_000_000  # of reset and step, in all
MAX_RESET_CALLS, MAX_STEP_CALLS = 60_000, 10_000  # for the outcomes of one
MAX_HIDDEN = 5_000  # states beyond one for each observation
MAX_WAITING = 3_000  # states found but not yet visited, where the declared space sets no useful bound
SMALL_SPACE = 200_000
MAX_AGE, MAX_ERAS = 100_000, 2_000  # steps in an episode, and those among them that need calls of their own
MAX_STARTS = 8  # ways for an episode to start that might yet prove to be one
REHEARSAL = 200  # steps
END = -1  # the node after termination


class Outcome(NamedTuple):
    node: int
    observation: int
    reward: float
    noise: float
    truncated: bool


Outcomes = dict[Outcome, float]  # with their probabilities
Start = dict[tuple[int, int], float]  # the probability of each node and observation


class Row(NamedTuple):
    """What the legal actions do at a node, at the ages from `first` to `last`."""

    first: int
    last: float
    actions: dict[int, Outcomes]
    onward: frozenset[int]  # the nodes at which the episode may go on
    truncates: bool


class Search:
    """A *node* is a snapshot with its mask. Step counters are left out of it: they follow from the episode's age."""

    def __init__(self, sandbox: Sandbox, branches: Branches, limit: int | None, tick: Callable[[], Any]) -> None:
        self.sandbox = sandbox
        self.branches = branches
        self.limit = limit or math.inf  # that of the wrappers
        self.tick = tick
        self.problem = sandbox.real.problem
        self.numbers: dict[tuple[Snapshot, bytes | None], int] = {}
        self.nodes: list[Arrival] = []  # the first arrival at each
        self.observations: set[int] = set()
        self.endings: dict[Snapshot, None] = {}  # what termination leaves behind, in order
        self.rows: defaultdict[int, list[Row]] = defaultdict(list)
        self.steps: defaultdict[tuple[int, int], list[Row]] = defaultdict(list)  # rows of one action
        self.starts: list[Start] = []  # of the first episode, and of later ones where they look different
        self.frontiers: list[frozenset[int]] = []  # the nodes at each age, where age matters
        self.last_call = MAX_CALLS
        self._resets: set[Snapshot] = set()

    def run(self) -> None:
        self._rehearse()
        self._add_start(self.sandbox.first_reset)
        self._reset_from([self.nodes[0].snapshot])  # early, since an attribute that outlasts reset may never repeat
        explored = 0
        while explored < len(self.starts):
            explored = len(self.starts)
            if self.sandbox.counters or not self._visit_all():
                self._visit_by_age()
            self._reset_from([*(node.snapshot for node in self.nodes), *self.endings])

    def row(self, node: int, age: int) -> Row:
        row = _at(self.rows.get(node, []), age)
        if row is None:
            row = _joined([self._step(node, action, age) for action in self.legal(self.nodes[node])])
            insort(self.rows[node], row, key=attrgetter("first"))
            self.tick()
            self._check_pace()
        return row

    def legal(self, node: Arrival) -> list[int]:
        return [action for action in range(self.problem.actions.size) if node.mask is None or node.mask[action]]

    def extend_past_the_limit(self) -> bool:
        """Whether each node acts at every age as it would at the first, and all that this leads to can be visited."""
        self.last_call = min(MAX_CALLS, 2 * self.branches.runs + 20_000)
        nodes = sorted(self.frontiers[0])
        found = {END, *nodes}
        with suppress(Doubt, Exception):  # no real episode makes these calls
            for node in nodes:
                following = {each.node for outcomes in self.row(node, 0).actions.values() for each in outcomes}
                if not self.is_ageless(node):
                    return False
                nodes += sorted(following - found)
                found |= following
            return True
        return False

    def is_ageless(self, node: int) -> bool:
        """Whether its rows differ only in truncation, and in what that leaves behind."""
        first, *others = self.rows[node]
        return all(_seen(row) == _seen(first) if row.truncates else row.actions == first.actions for row in others)

    def _rehearse(self) -> None:
        """A little random play proves most wrong guesses wrong, before much work depends on them."""
        rng, here, age = random.Random(0), None, 0
        for _ in range(REHEARSAL):
            if here is None or here.terminated or here.truncated or age == self.limit:
                here, age = self.branches.sample(self.sandbox.first_reset, rng), 0
            else:
                self.sandbox.real.state = here.observation
                step = partial(self.sandbox.step, here.snapshot, rng.choice(self.legal(here)), age, None)
                here, age = self.branches.sample(step, rng), age + 1

    def _visit_all(self) -> bool:
        """False if an episode is truncated, so that its age matters."""
        return not any(self.row(node, 0).truncates for node, _ in enumerate(self.nodes))

    def _visit_by_age(self) -> None:
        frontier = frozenset(node for start in self.starts for node, _ in start)
        known: dict[frozenset[int], tuple[float, frozenset[int]]] = {}  # what follows a frontier, and until what age
        self.frontiers = []
        eras = 0
        while frontier and len(self.frontiers) < self.limit:
            age = len(self.frontiers)
            if age == MAX_AGE or eras > MAX_ERAS:
                names = " and ".join(slot.label for slot in self.sandbox.counters) or "a step count"
                raise Doubt(f"it reads {names}, in episodes of over {age:,} steps. Set a shorter env.time_limit")
            self.frontiers.append(frontier)
            if frontier not in known or known[frontier][0] < age:
                rows = [self.row(node, age) for node in sorted(frontier)]
                eras += any(row.first == age > 0 for row in rows)
                known[frontier] = min(row.last for row in rows), frozenset().union(*(row.onward for row in rows))
                if known[frontier][1] and age + 1 < self.limit and any(row.truncates for row in rows):
                    raise Doubt("it truncates episodes by something other than their length. Return terminated instead")
            frontier = known[frontier][1]

    def _step(self, node: int, action: int, age: int) -> Row:
        row = _at(self.steps.get((node, action), []), age)
        if row is None:
            try:
                ages = Ages(age)
                outcomes = self._outcomes(node, action, age, ages)
                first, last = ages.first, ages.last
            except Pinned:
                outcomes = self._outcomes(node, action, age, None)
                first = last = age
            onward = frozenset(each.node for each in outcomes if each.node != END and not each.truncated)
            row = Row(first, last, {action: outcomes}, onward, any(each.truncated for each in outcomes))
            if self.sandbox.counters:
                insort(self.steps[node, action], row, key=attrgetter("first"))
        return row

    def _outcomes(self, node: int, action: int, age: int, ages: Ages | None) -> Outcomes:
        here = self.nodes[node]

        def run() -> Outcome:
            self.sandbox.real.state = here.observation  # for its messages
            arrival = self.sandbox.step(here.snapshot, action, age, ages)
            if arrival.terminated:
                self.endings[arrival.snapshot] = None
                return Outcome(END, arrival.observation, arrival.reward, arrival.noise, False)
            return Outcome(self._number(arrival), arrival.observation, arrival.reward, arrival.noise, arrival.truncated)

        return self.branches.outcomes(run, MAX_STEP_CALLS)

    def _add_start(self, reset: Callable[[], Arrival]) -> None:
        def run() -> tuple[int, int]:
            arrival = reset()
            return self._number(arrival), arrival.observation

        start = self.branches.outcomes(run, MAX_RESET_CALLS)
        if start not in self.starts:
            self.starts.append(start)
        if len(self.starts) > MAX_STARTS:
            raise self.outlasts_reset()
        if self.branches.runs > MAX_CALLS:
            raise self._too_many_calls()

    def _reset_from(self, snapshots: Iterable[Snapshot]) -> None:
        """A time limit may end an episode anywhere, so `reset` must do the same after every state."""
        for snapshot in snapshots:
            while True:
                try:
                    leftovers = self.sandbox.leftovers(snapshot)
                    if leftovers not in self._resets:
                        self._add_start(partial(self.sandbox.later_reset, leftovers))
                        self._resets.add(leftovers)
                    break
                except Carried as carried:
                    if carried.args[0] in self.sandbox.carried:
                        raise Doubt(_outlasts(str(carried.args[0]))) from None
                    self.sandbox.carried.add(str(carried.args[0]))

    def _number(self, arrival: Arrival) -> int:
        self.observations.add(arrival.observation)
        number = self.numbers.setdefault((arrival.snapshot, arrival.mask), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(arrival)
            if len(self.nodes) - len(self.observations) > MAX_HIDDEN:
                raise self._too_many_states(f"over {MAX_HIDDEN:,} states that its observations do not show")
        return number

    def _check_pace(self) -> None:
        """Give up as soon as the states in hand would take too long."""
        visited = len(self.rows)
        space = self.problem.observations
        if len(self.nodes) - visited > MAX_WAITING and not space.size == space.used <= SMALL_SPACE:
            raise self._too_many_states(f"over {len(self.nodes):,} states, and they multiply fast")
        spent = self.branches.runs
        if spent > self.last_call or (spent > MAX_CALLS / 50 and spent / visited * len(self.nodes) > 2 * MAX_CALLS):
            raise self._too_many_calls()

    def _too_many_calls(self) -> Doubt:
        return Doubt(f"its states, actions and random draws would take over {MAX_CALLS:,} steps to go through")

    def _too_many_states(self, how_many: str) -> Doubt:
        label = self._most_varied(node.snapshot for node in self.nodes[-1000:])
        if label in self.sandbox.carried:
            return Doubt(_outlasts(label))
        return Doubt(f"it has {how_many}, mostly through {label}. Keep in it only what the dynamics need")

    def outlasts_reset(self) -> Doubt:
        first = [self.sandbox.fresh] if len(self._resets) < 2 else []
        return Doubt(_outlasts(self._most_varied([*self._resets, *first])))

    def _most_varied(self, snapshots: Iterable[Snapshot]) -> str:
        counts = [len(set(values)) for values in zip(*islice(snapshots, 1000), strict=True)]
        return self.sandbox.labels[counts.index(max(counts))] if counts else "its masks"


def _outlasts(label: str) -> str:
    return f"{label} outlasts reset, and can change the next episode. Set it afresh in reset"


def _at(rows: list[Row], age: int) -> Row | None:
    after = bisect_right(rows, age, key=attrgetter("first"))
    return rows[after - 1] if after and age <= rows[after - 1].last else None


def _joined(rows: list[Row]) -> Row:
    return Row(
        max(row.first for row in rows),
        min(row.last for row in rows),
        {action: outcomes for row in rows for action, outcomes in row.actions.items()},
        frozenset().union(*(row.onward for row in rows)),
        any(row.truncates for row in rows),
    )


def _seen(row: Row) -> Hashable:
    """All of a row that a learner sees."""
    return rounded(
        ((action, each.node == END, each.observation, each.reward, each.noise), p)
        for action, outcomes in row.actions.items()
        for each, p in outcomes.items()
    )


def rounded(weighted: Iterable[tuple[Hashable, float]]) -> Hashable:
    """A distribution, without the last digits, which depend on the order of summing."""
    totals: defaultdict[Hashable, float] = defaultdict(float)
    for key, p in weighted:
        totals[key] += p
    return frozenset((key, f"{p:.10e}") for key, p in totals.items())
