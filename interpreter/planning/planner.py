"""Finds a best-reward plan over a transition model's known steps, or says why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from doo.dsl.ir.domain import Action
from doo.dsl.support.messages import format_count
from doo.interpreter.planning.anytime import AnytimeSearch
from doo.interpreter.planning.optimal import OptimalSearch
from doo.interpreter.planning.search_limits import SearchLimitError, SearchLimits
from doo.interpreter.planning.search_result import NoBestPlanError, SearchResult
from doo.interpreter.planning.search_space import SearchSpace
from doo.interpreter.simulation.replay import compute_total_reward, replay_actions
from doo.interpreter.simulation.simulator import Simulator, StepOutcome, format_object
from doo.interpreter.simulation.state import State
from doo.interpreter.simulation.transition_model import TransitionModel

Status = Literal["solved", "feasible", "unsolvable", "unknown", "limit", "unbounded"]

MAX_SIGNATURE_LENGTH = 160  # characters, in a message


class Plan(NamedTuple):
    problem: str
    status: Status
    steps: tuple[Action, ...] = ()
    reward: float | None = None  # discounted, if the domain is
    states: int = 0  # that the last search stored
    reason: str = ""  # why there is no plan, or why there may be a better one
    reward_bound: float | None = None  # no plan of known steps has more reward

    @property
    def reaches_goal(self) -> bool:
        return self.status in ("solved", "feasible")

    @property
    def actions(self) -> list[str]:
        return [action.name for action in self.steps]

    @property
    def length(self) -> int | None:
        return len(self.steps) if self.reaches_goal else None

    def to_json(self) -> dict[str, object]:
        return {
            "problem": self.problem,
            "status": self.status,
            "length": self.length,
            "reward": self.reward,
            "reward_bound": self.reward_bound,
            "states": self.states,
            "reason": self.reason,
            "actions": self.actions,
        }


class Planner:
    """One problem's search. After an interrupt, `build_partial_plan` gives the best plan so far."""

    def __init__(
        self,
        transition_model: TransitionModel,
        start: State,
        limits: SearchLimits,
        name: str = "",
        first: bool = False,
    ) -> None:
        self.name, self.space = name, SearchSpace(transition_model, start)
        search_type = AnytimeSearch
        if self.space.task:
            from doo.interpreter.planning.relational.anytime import RelationalAnytimeSearch

            search_type = RelationalAnytimeSearch
        self.search = search_type(self.space, limits, first)

    def find_plan(self) -> Plan:
        name, space = self.name, self.space
        if ending := space.simulator.check_termination():
            if ending == "goal":
                return Plan(name, "solved", (), 0, reason="it starts at its goal", reward_bound=0)
            return Plan(name, "unsolvable", reason="it starts in a terminal state")
        try:
            result = self.search.run()
        except (SearchLimitError, MemoryError) as error:
            is_limit = isinstance(error, SearchLimitError)
            return self.build_partial_plan(str(error) if is_limit else "memory ran out")
        except NoBestPlanError as error:
            return Plan(name, "unbounded", states=space.states.count, reason=str(error))
        if result is None:
            return self.build_partial_plan("the search stopped at its first plan")
        actions, unknown_path = result
        count = space.states.count
        unknown = describe_unknown_step(self._replay(unknown_path)[0]) if unknown_path else ""
        if actions is not None:
            discount = space.transition_model.domain.discount
            reward = compute_total_reward(self._replay(actions)[1], discount)
            reason = unknown and f"there may be a better plan, since {unknown}"
            return Plan(name, "solved", tuple(actions), reward, count, reason, reward)
        if unknown:
            return Plan(name, "unknown", states=count, reason=unknown)
        return Plan(name, "unsolvable", (), None, count, "no sequence of actions reaches the goal")

    def build_partial_plan(self, reason: str) -> Plan:
        search, count = self.search, self.space.states.count
        status: Status = "limit" if search.actions is None else "feasible"
        steps, bound = tuple(search.actions or ()), search.get_reward_bound()
        return Plan(self.name, status, steps, search.reward, count, reason, bound)

    def _replay(self, actions: Sequence[Action]) -> tuple[Simulator, list[StepOutcome]]:
        simulator = Simulator(self.space.transition_model, self.space.start.copy())
        steps = replay_actions(simulator, actions)
        return simulator, [step.outcome for step in steps if step.outcome]


def find_plan(
    transition_model: TransitionModel,
    start: State,
    limits: SearchLimits,
    name: str = "",
    first: bool = False,
) -> Plan:
    return Planner(transition_model, start, limits, name, first).find_plan()


def find_best_actions(
    space: SearchSpace, limits: SearchLimits, optimistic: bool = False
) -> SearchResult:
    """Search from `space.start`, which has not ended, with no heuristic."""
    search = OptimalSearch(space, optimistic)
    while (result := search.run(limits)) is None:
        pass
    return result


def describe_unknown_step(simulator: Simulator) -> str:
    """Say what the model, or the rules, did not know in the simulator's last step."""
    is_learned = simulator.transition_model.rules.is_learned
    prefix = "the model does not know" if is_learned else "the rules leave unknown"
    return f"{prefix} {format_unknown_step(simulator)}"


def format_unknown_step(simulator: Simulator) -> str:
    """The action, object and signature at which the simulator's last step stopped."""
    domain, state = simulator.domain, simulator.state
    action, attribute, index = simulator.get_failure_location()
    if domain.is_relational:
        if attribute:
            return f"what {action.name} does to {simulator.describe_failed_target()}"
        is_reward = not simulator.context.failed_tree
        return f"the reward of {action.name}" if is_reward else f"whether {action.name} applies"
    hypotheses = domain.hypotheses + domain.reward_hypotheses
    hypothesis = next(h for h in hypotheses if h.action is action and h.attribute is attribute)
    owner = attribute.class_name if attribute else None
    later = state if attribute else simulator.compute_successor(action)  # only a reward looks ahead
    signature = [
        (f.name, (later if f.after else state).evaluate_condition(owner, f)[index])
        for f in hypothesis.features
    ]
    what = f"the reward of {action.name}"
    if attribute:
        cls = domain.classes[attribute.class_name]
        subject = format_object(cls, state.get_object(cls, index))
        what = f"what {action.name} does to {attribute.name} of {subject}"
    return what + _format_signature(signature)


def _format_signature(signature: Sequence[tuple[str, bool]]) -> str:
    """Every predicate's value or, past MAX_SIGNATURE_LENGTH, the true ones and counts."""
    text = " and ".join(name if value else f"not {name}" for name, value in signature)
    if len(text) <= MAX_SIGNATURE_LENGTH:
        return text and f" when {text}"
    true_names = [name for name, value in signature if value]
    terms: list[str] = []
    for name in true_names:
        if len(" and ".join([*terms, name])) > MAX_SIGNATURE_LENGTH:
            break
        terms.append(name)
    counts = {"true": len(true_names) - len(terms), "false": len(signature) - len(true_names)}
    omitted = " and ".join(format_count(n, f"{kind} predicate") for kind, n in counts.items() if n)
    return (f" when {' and '.join(terms)}" if terms else "") + f" ({omitted} not shown)"
