"""A compiled domain: one native function for each predicate and each nonlinear effect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from threading import Lock
from typing import TYPE_CHECKING

from doo.dsl.ir.domain import Action, Domain, Effect, Predicate
from doo.dsl.ir.expressions import Argument, Const, Expr, Old, Operation, list_features, reads_state
from doo.interpreter.compiler import jit, relational_native, state_native
from doo.interpreter.compiler.code_generator import CodeGenerator
from doo.interpreter.compiler.fingerprint import compute_fingerprint
from doo.interpreter.compiler.layout import DomainLayout

if TYPE_CHECKING:
    from doo.interpreter.compiler.translator import FunctionSource

RUNTIME = vars(state_native) | vars(relational_native)  # the globals of generated code
_update_lock = Lock()


class CompiledDomain(DomainLayout):
    """It holds no rules: true and learned transition models are tables of its addresses."""

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.predicate_addresses: dict[Predicate, int] = {}
        self.effect_addresses: dict[Expr, int] = {}
        self.term_addresses: dict[Expr, int] = {}  # of functions (state, row of me, old)
        bodies = dict.fromkeys(effect.body for effect in _list_effects(domain))
        self._compile_functions(
            _list_predicates(domain),
            list_terms(domain.actions) if domain.is_relational else (),
            [body for body in bodies if not get_linear_form(body) and not reads_state(body)],
        )

    def compile_predicates(self, predicates: Sequence[Predicate]) -> list[int]:
        """Return the addresses of further predicates, such as those that a heuristic derives."""
        generator = CodeGenerator(self)
        names = [generator.generate_predicate(predicate) for predicate in predicates]
        addresses = _compile_source(generator.format_source(), sorted(set(names)))
        return [addresses[name] for name in names]

    def add_functions(self, predicates: Iterable[Predicate], terms: Iterable[Expr]) -> None:
        """Compile, in one batch, those of `predicates` and `terms` that have no address yet."""
        predicates = [p for p in predicates if p not in self.predicate_addresses]
        terms = [term for term in terms if term not in self.term_addresses]
        if predicates or terms:
            self._compile_functions(predicates, terms, ())

    def _compile_functions(
        self, predicates: Iterable[Predicate], terms: Iterable[Expr], effects: Iterable[Expr]
    ) -> None:
        generator = CodeGenerator(self)
        predicate_names = {p: generator.generate_predicate(p) for p in predicates}
        term_names = {term: generator.generate_term(term) for term in terms}
        effect_names = {body: generator.generate_effect(body) for body in effects}
        exports = sorted({*predicate_names.values(), *term_names.values(), *effect_names.values()})
        addresses = _compile_source(generator.format_source(), exports)
        with _update_lock:  # the predicates are rebound, since a thread may be iterating over them
            self.predicate_addresses = self.predicate_addresses | {
                p: addresses[name] for p, name in predicate_names.items()
            }
            self.term_addresses |= {term: addresses[name] for term, name in term_names.items()}
            self.effect_addresses |= {body: addresses[name] for body, name in effect_names.items()}


@lru_cache(maxsize=64)
def compile_domain(domain: Domain) -> CompiledDomain:
    return CompiledDomain(domain)


def get_linear_form(body: Expr) -> tuple[int, int] | None:
    """Return (a, b) if `body` is `a * old + b`. Rule tables store such effects inline."""
    match body:
        case Old():
            return 1, 0
        case Const(value):
            return 0, value
        case Operation("+", (Old(), Const(value))):
            return 1, value
        case Operation("not", (Old(),)):
            return -1, 1
    return None


def list_action_predicates(actions: Iterable[Action]) -> Iterator[Predicate]:
    for action in actions:
        for cases in action.rules, action.rewards, action.unknown_cases:
            yield from (f.predicate for case in cases for f in list_features(case.condition))
        yield from (feature.predicate for feature in list_features(action.precondition))


def list_terms(actions: Iterable[Action]) -> Iterator[Expr]:
    """The effects, targets and rewards of `actions` that need a function of the state."""
    for action in actions:
        for rule in action.rules:
            yield from (term for term in rule.target or () if not isinstance(term, Argument))
            if rule.effect.is_term:
                yield rule.effect.body
        yield from (rule.term for rule in action.rewards if rule.term)


def _list_predicates(domain: Domain) -> Iterator[Predicate]:
    yield from (domain.goal, domain.terminal, *domain.declared_predicates)
    yield from list_action_predicates(domain.actions)
    yield from (f.predicate for style in domain.styles for f in list_features(style.condition))
    for hypothesis in domain.hypotheses + domain.reward_hypotheses:
        yield from (feature.predicate for feature in hypothesis.features)


def _list_effects(domain: Domain) -> Iterator[Effect]:
    yield from (rule.effect for action in domain.actions for rule in action.rules)
    effect_lists = {id(t.effects): t.effects for h in domain.hypotheses for t in h.effect_types}
    yield from (effect for effects in effect_lists.values() for effect in effects)


def _compile_source(text: str, exports: list[str]) -> dict[str, int]:
    def parse_sources() -> list[FunctionSource]:
        import ast

        from doo.interpreter.compiler.translator import FunctionSource

        global_values = dict(RUNTIME)
        for tree in ast.parse(text).body:
            if isinstance(tree, ast.FunctionDef):
                global_values[tree.name] = FunctionSource(tree, global_values)
        return [global_values[name] for name in exports]

    fingerprint = f"{text}{exports}{compute_fingerprint(RUNTIME)}"
    addresses = jit.load_functions(fingerprint, len(exports), parse_sources)
    return dict(zip(exports, addresses, strict=True))
