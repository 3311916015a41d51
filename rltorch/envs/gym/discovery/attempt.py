"""One discovery from start to end, which leaves the user's objects as they were."""

import io
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from rltorch.envs.gym import real_play
from rltorch.envs.gym.discovery import instances
from rltorch.envs.gym.discovery.branches import Branches
from rltorch.envs.gym.discovery.model import Model, build
from rltorch.envs.gym.discovery.places import Backup
from rltorch.envs.gym.discovery.sandbox import Roles, Sandbox
from rltorch.envs.gym.discovery.search import Search
from rltorch.envs.gym.discovery.signals import Changed, Doubt, Matters, Signal
from rltorch.envs.gym.discovery.substitutes import Substitutes, tripwire
from rltorch.envs.gym.discovery.survey import Survey
from rltorch.envs.problem import Problem
from rltorch.envs.spaces import Numbered

MAX_OBSERVATIONS = 20_000  # where they are numbered as they occur
MAX_GUESSES = 300
REAL_STEPS = (2_000, 300, 300, 300)  # in each of a few instances


class Attempt:
    def __init__(self, problem: Problem, env: Any) -> None:
        assert problem.make is not None
        self.problem = problem
        self.make = problem.make
        if env.unwrapped.render_mode == "human":
            raise Doubt("it draws every step on the screen. Leave out render_mode='human'")
        self.env = instances.unwrap(env)
        self.branches = Branches()
        self.substitutes = Substitutes(self.branches)
        self.survey = Survey(self.env, self.substitutes)
        with self._leaving_no_trace():
            self.variation = instances.compare(self.env, self.survey, self.make, self.substitutes)

    def fingerprint(self) -> Hashable:
        """All that the model depends on: the code, every value that it can reach, and the settings."""
        problem, (shared, differing, singular) = self.problem, self.variation
        values = [(label, *records) for label, records in self.survey.values.items() if label not in differing]
        sharing = [not shared.isdisjoint(map(id, [slot.holder.thing, *slot.containers])) for slot in self.survey.slots]
        settings = problem.observations, problem.actions, problem.masked, problem.options, problem.time_limit
        return tuple(values), tuple(sharing), frozenset(differing), frozenset(singular), repr(settings)

    def model(self) -> Model:
        before = instances.generator_states()
        title = f"Finding the model of {self.problem.name}"
        progress = tqdm(desc=title, unit=" states", disable=None, delay=1, leave=False)
        with progress, self._leaving_no_trace(), self._substituted():
            found = self._guess_until_right(progress)
        if instances.generator_states() != before:
            raise Doubt("a library that it calls draws from a global generator. Have it draw from self.np_random")
        found.mdp.time_limit = found.mdp.time_limit or self.problem.time_limit
        self._check(found)
        return found

    def _guess_until_right(self, progress: tqdm) -> Model:
        prepared = Backup(self.survey.holders, self.survey.containers.values())
        roles = Roles(slots={(slot.holder, slot.name): slot for slot in self.survey.slots})
        for _ in range(MAX_GUESSES):
            prepared.restore()
            progress.n = 0
            try:
                return self._search(roles, progress.update)
            except Matters as matters:
                roles.demote(str(matters.args[0]))
            except Changed:
                pass
        raise Doubt(f"over {MAX_GUESSES // 3} of its attributes change. Keep its state in a few arrays")

    def _search(self, roles: Roles, tick: Callable[[], Any]) -> Model:
        problem = replace(self.problem, time_limit=None)
        if isinstance(problem.observations, Numbered):
            problem = replace(problem, observations=Numbered(min(MAX_OBSERVATIONS, problem.observations.size)))
        sandbox = Sandbox(self.env, problem, self.survey, self.variation, roles)
        search = Search(sandbox, self.branches, self.problem.time_limit, tick)
        try:
            search.run()
            found = build(search)
        except (Doubt, Exception):
            sandbox.check_constants()  # one that changed unseen may be the real cause
            raise
        sandbox.check_constants()
        return found

    def _check(self, found: Model) -> None:
        problem = replace(self.problem, observations=found.observations)
        with self._leaving_no_trace(), redirect_stdout(io.StringIO()):
            for seed, steps in enumerate(REAL_STEPS):  # each is judged alone, since they may repeat one another's draws
                with closing(self.make()) as env:
                    disagreement = real_play.disagreement(env, problem, found.mdp, steps, seed, truncation=True)
                if disagreement:
                    raise Doubt(f"real play disagrees with what its code seemed to do: {disagreement}")

    @contextmanager
    def _substituted(self) -> Iterator[None]:
        survey = self.survey
        for edit in survey.edits:
            edit()
        for slot in survey.slots:
            if slot.label in self.variation.differing:
                unknown = tripwire(instances.complaint(slot.label))
                survey.fixed[id(unknown)] = unknown
                slot.holder.put(slot.name, unknown)
        with self.substitutes.installed(set(survey.namespaces), survey.imported):
            yield

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        backup = Backup(self.survey.holders, self.survey.containers.values(), self.survey.generators)
        try:
            yield
        finally:
            backup.restore()
            Signal.raised.clear()
