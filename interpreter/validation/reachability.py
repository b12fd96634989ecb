"""Explores problems under the true rules, within a budget, and records the situations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from math import isqrt
from random import Random
from typing import NamedTuple

from doo.dsl.ir.domain import Action, Attribute, Domain, Objects
from doo.dsl.ir.expressions import Feature
from doo.dsl.ir.problems import Problem
from doo.dsl.ir.relational import RelationalObjects
from doo.dsl.syntax.diagnostics import Diagnostic, InvalidFileError
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.grounding.problem_sampling import enumerate_draws, estimate_draw_count
from doo.interpreter.grounding.workload import find_costliest_predicate
from doo.interpreter.planning import state_store_native
from doo.interpreter.planning.search import Search
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import build_true_model
from doo.interpreter.validation import reachability_native as native
from doo.interpreter.validation.realizability import RuleSpecification

# A budget counts states. These convert other work to states, so that it approximates a time.
BASE_WORK_PER_STATE = 120  # tests and rules for one state; a state that takes more counts for more
DRAW_COST = 400  # of setting up a draw, besides 2 for each of its objects
SITUATION_COST = 10
MIN_SITUATION_CAPACITY = 4_096
GROUND_ACTIONS_PER_STATE, MAX_RELATIONAL_DRAWS = 20, 50
TRIAL_STATES = 10_000  # for each problem, before the rest of the budget is divided
DEEP_SEARCH_FRACTION = 0.25  # of a search that cannot finish, spent far from the start
STATES_PER_IDLE_DRAW = 20_000  # of budget, for each consecutive draw with no new situation


class ExploredDraw(NamedTuple):
    problem: Problem
    objects: Objects
    seed: int | None  # None if it was not sampled
    space: SearchSpace
    state_limit: int  # its share of the budget
    exact_depth: int  # past this, if it is not negative, a path may not be the shortest


class VisitedState(NamedTuple):
    """A state of a draw."""

    depth: int
    draw: ExploredDraw
    state: int

    @property
    def path(self) -> list[Action]:
        return self.draw.space.extract_path(self.state)


class Situation(NamedTuple):
    signature: int  # over a RuleSpecification's features
    old: int
    visit: VisitedState


SituationKey = tuple[int, int]  # a situation's signature and old value


class SituationView(NamedTuple):
    owner: str | None  # None for a reward
    features: tuple[Feature, ...]
    value_attribute: Attribute | None
    action: Action | None  # only for a reward


class SituationViewTable:
    """What to record for each hypothesis. Those with equal features share a view."""

    def __init__(
        self, compiled_domain: CompiledDomain, specifications: Sequence[RuleSpecification]
    ) -> None:
        self.compiled_domain = compiled_domain
        self.words: list[int] = []
        self._weights: dict[tuple[int, ...], float] = {}
        view_of = {specification: _build_view(specification) for specification in specifications}
        views = dict.fromkeys(view_of.values())
        self.starts = {view: self._add_view(view) for view in views if view.owner}
        self.objects_end = len(self.words)
        self.starts |= {view: self._add_view(view) for view in views if not view.owner}
        self.view_offsets = {
            specification: self.starts[view] for specification, view in view_of.items()
        }
        self.key_words = 2 + max((len(view.features) for view in views), default=0) // 64

    def _add_view(self, view: SituationView) -> int:
        start, compiled_domain = len(self.words), self.compiled_domain
        first: list[int] = []
        deferred: list[int] = []
        for bit, feature in enumerate(view.features):
            tests = deferred if _is_deferred_feature(feature) else first
            tests += [compiled_domain.predicate_addresses[feature.predicate], bit]
        middle = start + native.TESTS + len(first)
        self.words += [compiled_domain.blocks[view.owner] if view.owner else 0]
        self.words += [compiled_domain.offsets[view.value_attribute] if view.value_attribute else 0]
        self.words += [middle, middle + len(deferred), *first, *deferred]
        return start

    def create_recorder(self, capacity: int) -> native.SituationRecorder:
        actions = self.compiled_domain.domain.actions
        rewards = {view.action: start for view, start in self.starts.items()}
        slots = 1 << (2 * capacity - 1).bit_length()
        seen = state_store_native.StateStore(
            words=self.key_words,
            key=allocate_zeros("q", self.key_words),
            stored=allocate_zeros("q", capacity * (state_store_native.KEY + self.key_words)),
            capacity=capacity,
            slots=allocate_zeros("q", slots),
            slot_mask=slots - 1,
        )
        return native.SituationRecorder(
            views=make_array("q", self.words),
            views_end=self.objects_end,
            reward_views=make_array("q", (rewards.get(action, -1) for action in actions)),
            seen=seen,
        )

    def get_state_weight(self, objects: Objects) -> float:
        """Return the budget that one state of `objects` costs."""
        sizes = tuple(map(len, objects.values()))
        if sizes not in self._weights:
            self._weights[sizes] = max(1.0, self._estimate_work(objects) / BASE_WORK_PER_STATE)
        return self._weights[sizes]

    def _estimate_work(self, objects: Objects) -> int:
        actions = self.compiled_domain.domain.actions
        work, _ = find_costliest_predicate(
            self.compiled_domain, lambda c, at: 1 if at else len(objects[c.name])
        )
        for action in actions:
            work += 1 + sum(len(objects[rule.attribute.class_name]) for rule in action.rules)
        for view in self.starts:
            deferred = sum(map(_is_deferred_feature, view.features)) + bool(view.value_attribute)
            work += len(view.features) + (deferred * len(objects[view.owner]) if view.owner else 0)
        return work


def _build_view(specification: RuleSpecification) -> SituationView:
    action, attribute = specification.hypothesis.action, specification.hypothesis.attribute
    if attribute is None:
        return SituationView(None, specification.features, None, action)
    return SituationView(
        attribute.class_name,
        specification.features,
        attribute if specification.depends_on_value else None,
        None,
    )


def _is_deferred_feature(feature: Feature) -> bool:
    return feature.after or bool(feature.predicate.subjects)


class ProblemExploration:
    """The reachable situations, goals and range violations of one problem."""

    def __init__(
        self, problem: Problem, views: SituationViewTable, remaining_budget: float, budget: int
    ) -> None:
        self.problem, self.views = problem, views
        self.remaining_budget = remaining_budget
        self.state_count = self.draw_count = 0
        self.covers_all_draws = not problem.is_random
        self.is_truncated = False  # whether the budget ended the search of some draw
        self.met_unknown = False  # whether the rules leave some reachable step unknown
        self.errors: tuple[Diagnostic, ...] = ()  # why a draw could not be set up
        self.unsolvable_draws: list[ExploredDraw] = []  # from which no goal can be reached
        self.undecided_draws: list[ExploredDraw] = []  # with no goal within the budget
        self.blocked = False  # whether some draw's goal may lie past an unknown or faulty step
        self.range_violations: dict[Action, VisitedState] = {}  # the first for each action
        self._max_idle_draws = 1 + budget // STATES_PER_IDLE_DRAW
        self._recorder = views.create_recorder(
            max(MIN_SITUATION_CAPACITY, int(remaining_budget) // SITUATION_COST)
        )
        self.relational_draws: list[ExploredDraw] = []  # the first MAX_RELATIONAL_DRAWS
        self.has_own_goal = False
        self._starts: set[object] = set()
        self._retained_draws: dict[int, ExploredDraw] = {}
        self._situations: dict[int, list[Situation]] = {}

    def explore_problem(self, seed: int) -> ProblemExploration:
        """Enumerate the draws if the budget allows, or else sample until no situation is new."""
        before = self.remaining_budget
        try:
            self._explore_draw(self.problem.sample_objects(Random(seed)), seed)
            if self.problem.is_random and not self.is_truncated:
                if (
                    estimate_draw_count(self.problem) * (before - self.remaining_budget)
                    <= self.remaining_budget
                ):
                    self.covers_all_draws = self._enumerate_draws()
                else:
                    self._sample_draws(seed + 1)
        except InvalidFileError as error:
            self.errors, self.is_truncated = error.diagnostics, True
        for view, situation in sorted(self._decode_situations(), key=lambda e: e[1].visit.depth):
            self._situations.setdefault(view, []).append(situation)
        del self._recorder
        return self

    @property
    def complete(self) -> bool:
        return self.covers_all_draws and not self.is_truncated and not self.met_unknown

    def get_situations(self, specification: RuleSpecification) -> list[Situation]:
        """Those that the rules decide, nearest first."""
        situations = self._situations.get(self.views.view_offsets[specification], [])
        if specification.unknown_conditions:
            return [found for found in situations if not specification.is_unknown(found.signature)]
        return situations

    def _enumerate_draws(self) -> bool:
        for objects in enumerate_draws(self.problem):
            self._explore_draw(objects, None)
            if self.remaining_budget <= 0:
                return False
        return True

    def _sample_draws(self, first_seed: int) -> None:
        """A spare problem gets only a few draws, since no run depends on it."""
        seen, idle_count, spare = self._recorder.seen, 0, self.problem.role == "spare"
        for seed in islice(count(first_seed), 1 + self._max_idle_draws // 5 if spare else None):
            if self.remaining_budget <= 0 or idle_count >= self._max_idle_draws:
                break
            known = seen.count
            self._explore_draw(self.problem.sample_objects(Random(seed)), seed)
            idle_count = idle_count + 1 if seen.count == known else 0

    def _explore_draw(self, objects: Objects, seed: int | None) -> None:
        start: object = tuple(tuple(sorted(rows)) for rows in objects.values())
        if isinstance(objects, RelationalObjects):  # ids depend on the order of rows
            start = objects.goal, *map(tuple, objects.values())
            self.has_own_goal |= objects.goal is not None
        if start in self._starts:
            self.remaining_budget -= DRAW_COST / 4
            return
        self._starts.add(start)
        compiled_domain, recorder = self.views.compiled_domain, self._recorder
        space = SearchSpace(
            build_true_model(compiled_domain.domain), State(compiled_domain, objects)
        )
        weight = self.views.get_state_weight(objects)
        if space.task:  # ground actions have no reward views
            recorder.reward_views = make_array("q", [-1] * len(space.actions))
            weight = max(weight, len(space.actions) / GROUND_ACTIONS_PER_STATE)
        state_limit, update_count = (
            max(1, int(self.remaining_budget / weight)),
            recorder.update_count,
        )
        recorder.draw = self.draw_count = self.draw_count + 1
        finished = False
        with suppress(SearchLimitError):  # of memory
            result = SituationSearch(space, recorder, state_limit).run(SearchLimits())
            is_exhaustive = recorder.exact_depth < 0 and not recorder.is_full
            finished = result == state_store_native.DONE and is_exhaustive
        spent = state_limit - recorder.remaining_states
        affordable = state_limit * recorder.visited // spent if spent else state_limit
        draw = ExploredDraw(
            self.problem, objects, seed, space, max(1, affordable), recorder.exact_depth
        )
        self.state_count += recorder.visited
        self.remaining_budget -= spent * weight + DRAW_COST + 2 * sum(map(len, objects.values()))
        if recorder.update_count != update_count:
            self._retained_draws[recorder.draw] = draw
        if space.task and len(self.relational_draws) < MAX_RELATIONAL_DRAWS:
            self.relational_draws.append(draw)
        for index, violation in enumerate(recorder.range_violations):
            if violation:
                action = space.actions[index]
                visit = VisitedState(space.get_cost(violation - 1), draw, violation - 1)
                self.range_violations[action] = min(
                    self.range_violations.get(action, visit), visit, key=lambda v: v.depth
                )
        if not finished and self.draw_count > 1:  # the budget ended within this draw
            self.draw_count, self.remaining_budget = self.draw_count - 1, 0
            return
        self.is_truncated |= not finished
        self.met_unknown |= bool(recorder.met_unknown)
        if recorder.goal < 0 and (any(recorder.range_violations) or recorder.met_unknown):
            self.blocked = True
        elif recorder.goal < 0:
            (self.unsolvable_draws if finished else self.undecided_draws).append(draw)

    def _decode_situations(self) -> Iterator[tuple[int, Situation]]:
        seen = self._recorder.seen
        width = state_store_native.KEY + seen.words
        for at in range(0, seen.count * width, width):
            depth, link, head = seen.stored[at : at + 3]
            old, view = divmod(head, 1 << native.VIEW_BITS)
            draw, state = divmod(link, 1 << native.DRAW_SHIFT)
            signature = int.from_bytes(seen.stored[at + 3 : at + width], "little")
            yield (
                view,
                Situation(signature, old, VisitedState(depth, self._retained_draws[draw], state)),
            )


class SituationSearch(Search):
    """States keep their indexes across a restart, so recorded situations stay valid."""

    def __init__(
        self, space: SearchSpace, recorder: native.SituationRecorder, state_limit: int
    ) -> None:
        super().__init__(space, native.explore_states, recorder)
        self.recorder, self.state_limit = recorder, state_limit
        self.restart()

    def restart(self) -> None:
        super().restart()
        space, recorder = self.space, self.recorder
        recorder.remaining_states = self.state_limit
        recorder.range_violations = allocate_zeros("i", len(space.actions))
        recorder.reserve = int(self.state_limit * DEEP_SEARCH_FRACTION)
        recorder.width = 1 + isqrt(recorder.reserve)
        recorder.visited = recorder.met_unknown = 0
        recorder.has_unknown_rewards = not space.transition_model.rewards.is_complete
        recorder.level_end, recorder.exact_depth = 0, -1
        recorder.goal = 0 if space.simulator.check_termination() == "goal" else -1


def explore_problems(
    domain: Domain,
    specifications: Sequence[RuleSpecification],
    problems: Sequence[Problem],
    budget: int,
    seed: int,
) -> list[ProblemExploration]:
    """Small problems go first. Each of the others gets an equal share of what is left by then."""
    views, remaining_budget = (
        SituationViewTable(build_true_model(domain).compiled_domain, specifications),
        float(budget),
    )
    done: dict[Problem, ProblemExploration] = {}

    def explore_problem(problem: Problem, share: float) -> ProblemExploration:
        nonlocal remaining_budget
        exploration = ProblemExploration(problem, views, share, budget).explore_problem(seed)
        remaining_budget -= share - max(exploration.remaining_budget, 0)
        return exploration

    trial = min(TRIAL_STATES, budget / 4 / max(1, len(problems)))
    for problem in problems:
        if not problem.is_random and (exploration := explore_problem(problem, trial)).complete:
            done[problem] = exploration
    for problem in problems:
        if problem not in done:
            done[problem] = explore_problem(problem, remaining_budget / (len(problems) - len(done)))
    return [done[problem] for problem in problems]


def merge_situations(
    explorations: Sequence[ProblemExploration], specifications: Iterable[RuleSpecification]
) -> dict[RuleSpecification, list[Situation]]:
    """The situations of several problems, at least one, each once and nearest first."""
    view_offsets = explorations[0].views.view_offsets
    view_of = {
        specification: specification
        if specification.unknown_conditions
        else view_offsets[specification]
        for specification in specifications
    }
    representatives = {view: specification for specification, view in view_of.items()}
    by_view = {
        view: _merge_view_situations(explorations, specification)
        for view, specification in representatives.items()
    }
    return {specification: by_view[view] for specification, view in view_of.items()}


def _merge_view_situations(
    explorations: Sequence[ProblemExploration], specification: RuleSpecification
) -> list[Situation]:
    found: dict[SituationKey, Situation] = {}
    for exploration in explorations:
        for situation in exploration.get_situations(specification):
            known = found.setdefault(key := situation[:2], situation)
            if situation.visit.depth < known.visit.depth:
                found[key] = situation
    return sorted(found.values(), key=lambda situation: situation.visit.depth)
