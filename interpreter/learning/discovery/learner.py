"""The discovering learner: it selects the simplest predicates that fit all its observations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf

from doo.dsl.ir.domain import Action, Attribute, Domain, require_grid_features
from doo.interpreter.compiler.compiled_domain import compile_domain
from doo.interpreter.grounding.workload import check_workload
from doo.interpreter.learning.discovery.candidate_set import CandidateSet
from doo.interpreter.learning.discovery.candidates import LanguageOptions
from doo.interpreter.learning.discovery.coverage import CoverageWidth
from doo.interpreter.learning.discovery.derived_domain import NameTable
from doo.interpreter.learning.discovery.errors import build_unexplained_error
from doo.interpreter.learning.discovery.model_builder import ModelBuilder
from doo.interpreter.learning.discovery.refutation_search import RefutationSearch
from doo.interpreter.learning.discovery.replay_buffer import BufferedTransition, ReplayBuffer
from doo.interpreter.learning.discovery.tables import EffectTable, TableGroup, Verdict
from doo.interpreter.learning.discovery.theory import Theory
from doo.interpreter.learning.model import Model
from doo.interpreter.simulation.state import State

# A generator is exhausted after consecutive draws with no novel step. Those cost no samples, so
# small problems get more of them: as many as search this many objects, summed over the states.
MIN_IDLE_DRAWS, MAX_IDLE_DRAWS, IDLE_OBJECT_BUDGET = 5, 100, 60_000
# The heaviest selection for one table, of about 6 and 10 predicates: before and after the
# candidate language is extended.
MAX_WEIGHT, MAX_EXTENDED_WEIGHT = 84, 150
# After each conflict, the distinct steps that exploration may spend on varying several candidates.
STEP_BUDGETS: dict[CoverageWidth, float] = {"combination": 300, "pair": 600, "single": inf}
MAX_CONSTANT_COUNT = 64  # of the observed values of one integer attribute, to compare it with


class DiscoveryLearner:
    """It reads the domain's classes, actions, declarations and endings. Never its rules."""

    def __init__(
        self,
        domain: Domain,
        learns_rewards: bool = False,
        model: Model | None = None,
        predictor: str = "exact",
    ) -> None:
        """`model` is a discovered model to resume from."""
        require_grid_features(domain, "predicate discovery")
        self.domain, self.predictor = domain, predictor
        self.version = 0  # incremented whenever a prediction may change
        self.informative_step_count = 0
        self.buffer, self._names = ReplayBuffer(), NameTable(domain)
        self._search: tuple[int, RefutationSearch] | None = None
        self._model: tuple[int, Model] | None = None
        self._checked_rows: object = None
        self._step_budgets = dict(STEP_BUDGETS)
        self.max_idle_draws = MIN_IDLE_DRAWS
        self._empty_plan_count = 0  # consecutive searches that found no novel step
        self._width: CoverageWidth = "pair"
        self._is_stale = False  # whether an exception has interrupted an update of `theory`
        compiled_domain = compile_domain(domain)
        for recorded in model.discovery.transitions if model and model.discovery else ():
            objects, action_index, next_objects, amount, source = recorded
            before, after = (State(compiled_domain, each) for each in (objects, next_objects))
            action = domain.actions[action_index]
            self.buffer.add_transition(BufferedTransition(before, action, after, amount, source))
        self._rebuild_theory(
            LanguageOptions(learns_rewards or bool(model and model.learns_rewards))
        )

    @property
    def learns_rewards(self) -> bool:
        return self.theory.candidate_set.options.includes_rewards

    @property
    def model(self) -> Model:
        """The current tables as an ordinary model. Later observations do not change it."""
        self._restore_theory()
        if self._model is None or self._model[0] != self.version:
            builder = ModelBuilder(self.theory, self._names)
            self._model = self.version, builder.build_model(self.predictor)
        return self._model[1]

    def enable_reward_learning(self) -> None:
        self._rebuild_theory(self.theory.candidate_set.options._replace(includes_rewards=True))

    def plan_exploration(self, state: State) -> list[Action]:
        """A path to a step that may refute the model, or an empty list. Valid for `version`."""
        self._restore_theory()
        self._check_workload(state)
        if self._search is None or self._search[0] != self.version:
            self._search = self.version, RefutationSearch(self.theory)
        plan = self._search[1].find_plan(state)
        self._empty_plan_count = 0 if plan else self._empty_plan_count + 1
        # After an episode's end and a new start, so that all pairs in reach come first.
        if (
            self._empty_plan_count > 1
            and self._width == "pair"
            and self._step_budgets["combination"]
        ):
            self._set_width("combination")
            return self.plan_exploration(state)
        if not plan:
            object_count = self._search[1].state_count * sum(map(len, state.rows.values()))
            draw_count = IDLE_OBJECT_BUDGET // max(object_count, 1)
            self.max_idle_draws = min(max(draw_count, MIN_IDLE_DRAWS), MAX_IDLE_DRAWS)
        return plan

    def _set_width(self, width: CoverageWidth) -> None:
        self._width, self._search = width, None
        self.theory.update_coverage(width)

    def observe_transition(
        self,
        before: State,
        action: Action,
        after: State,
        amount: int | None,
        source: Callable[[], str],
    ) -> Verdict:
        """Return how the model predicted the transition. Raises UnexplainedStepsError."""
        self._restore_theory()
        self._check_workload(before)
        transition = BufferedTransition(before, action, after, amount, source())
        if not self.buffer.add_transition(transition):
            return "known"
        try:
            return self._update_theory()
        except BaseException:
            self.buffer.discard_last()
            self._is_stale = True
            raise

    def _update_theory(self) -> Verdict:
        result = self.theory.add_transition(len(self.buffer.transitions) - 1)
        self.informative_step_count += result.is_informative
        self._step_budgets[self._width] -= 1
        if result.stale_groups:
            self._step_budgets, self._width = dict(STEP_BUDGETS), "pair"
        if result.verdict != "known":
            self.version += 1
            self._reselect_groups(result.stale_groups)
        if not self._step_budgets[self._width]:
            self._set_width("pair" if self._step_budgets["pair"] else "single")
        if self.buffer.is_full and not result.is_informative:
            self.buffer.discard_last()
        return result.verdict

    def _restore_theory(self) -> None:
        if self._is_stale:
            self._rebuild_theory(self.theory.candidate_set.options)
            self._is_stale = False

    def _check_workload(self, state: State) -> None:
        if state.rows != self._checked_rows:
            check_workload(self.theory.candidate_set.compiled_domain, state.get_objects())
            self._checked_rows = state.rows

    def _rebuild_theory(self, options: LanguageOptions) -> None:
        self.theory = Theory(CandidateSet(self.domain, self._names, options), self.buffer)
        self.version, self._checked_rows = self.version + 1, None
        for index in range(len(self.buffer.transitions)):
            self.theory.add_transition(index)
        self._reselect_groups(g for tables in self.theory.family_tables for g in tables.groups)

    def _reselect_groups(self, groups: Iterable[TableGroup]) -> None:
        options = self.theory.candidate_set.options
        for group in groups:
            if table := group.reselect(MAX_EXTENDED_WEIGHT if options.is_extended else MAX_WEIGHT):
                self._extend_language(table)
                return
        self.theory.update_coverage(self._width)

    def _extend_language(self, table: EffectTable) -> None:
        """Add candidates, since none of the selections fits `table`. Raise if there are no more."""
        options = self.theory.candidate_set.options
        extended = options._replace(is_extended=True, constants=self._collect_constants())
        if extended == options:
            raise build_unexplained_error(table, self.buffer.transitions)
        self._rebuild_theory(extended)

    def _collect_constants(self) -> dict[Attribute, list[int]]:
        """The most recently observed values of each integer attribute."""
        constants = {}
        for attribute in self.domain.attributes:
            values: dict[int, None] = {}
            for transition in self.buffer.transitions[::-1] if attribute.type.kind == "int" else ():
                values |= dict.fromkeys(transition.before.get_column(attribute).tolist())
            constants[attribute] = sorted(list(values)[:MAX_CONSTANT_COUNT])
        return constants
