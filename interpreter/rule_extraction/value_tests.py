"""Tests on one attribute's value, and the signatures that the predicates' syntax makes infeasible.

Those are don't-care terms, so `me.n == 3` is not followed by `and me.n != 2`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple, assert_never

from doo.dsl.ir.domain import Attribute, Effect, ValueType
from doo.dsl.ir.expressions import (
    TRUE,
    AttributeRead,
    Const,
    Expr,
    Feature,
    Old,
    Operation,
    PredicateCall,
    Quantifier,
    RelationalNode,
    SameObject,
    evaluate_expression,
)
from doo.dsl.semantics.invertibility import compute_linear_form
from doo.dsl.support import limits
from doo.interpreter.learning.version_space import Cube
from doo.interpreter.rule_extraction.covers import Cubes

MAX_ENUMERATED_VALUES = 1_024
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
Intervals = tuple[tuple[int, int], ...]  # each with its first and last value


def build_intervals(values: Sequence[int]) -> Intervals:
    """Group ascending values into intervals of consecutive ones."""
    present = set(values)
    firsts = (value for value in values if value - 1 not in present)
    return tuple(zip(firsts, (value for value in values if value + 1 not in present), strict=True))


def extract_value_test(body: Expr) -> tuple[Attribute, Expr] | None:
    """If a predicate reads just one attribute of `me`, return it and the body in terms of Old."""
    attributes: set[Attribute] = set()
    test = _substitute_reads(body, attributes)
    return (attributes.pop(), test) if test is not None and len(attributes) == 1 else None


def _substitute_reads(node: Expr, attributes: set[Attribute]) -> Expr | None:
    match node:
        case Const() | Old():
            return node
        case AttributeRead(_, attribute):
            attributes.add(attribute)
            return Old()
        case Operation(name, operands):
            results = [_substitute_reads(operand, attributes) for operand in operands]
            converted = tuple(result for result in results if result is not None)
            return Operation(name, converted) if len(converted) == len(operands) else None
        case PredicateCall(predicate):  # outside any quantifier, every variable is `me`
            return _substitute_reads(predicate.body, attributes)
        case SameObject() | Quantifier() | RelationalNode():
            return None
        case _:
            assert_never(node)


def find_critical_values(test: Expr, value_type: ValueType) -> Iterable[int] | None:
    """The values next to which a test's result may change, or None if they cannot be listed."""
    if value_type.high - value_type.low < MAX_ENUMERATED_VALUES:
        return range(value_type.low, value_type.high + 1)
    crossings = list(_find_crossings(test))
    return None if None in crossings else [value for value in crossings if value is not None]


def _find_crossings(test: Expr) -> Iterator[int | None]:
    if isinstance(test, Operation) and test.name in COMPARISONS:
        left, right = map(compute_linear_form, test.operands)
        if left and right:
            yield (right[1] - left[1]) // (left[0] - right[0] or 1)
            return
    if isinstance(test, Operation):  # piecewise constant if all of its operands are
        for operand in test.operands:
            yield from _find_crossings(operand)
    elif not isinstance(test, Const):
        yield None


@lru_cache(maxsize=4096)
def find_out_of_range_intervals(effect: Effect, value_type: ValueType) -> Intervals:
    """The old values that an effect takes out of a declared range."""
    low, high = value_type.low, value_type.high
    if value_type.kind != "int" or not value_type.is_bounded:
        return ()
    slope, offset = compute_linear_form(effect.body) or (0, 0)
    if slope:
        start, end = (low, high) if slope > 0 else (high, low)
        first, last = -((offset - start) // slope), (end - offset) // slope
        intervals = (low, min(first - 1, high)), (max(last + 1, low), high)
        return tuple(interval for interval in intervals if interval[0] <= interval[1])
    if isinstance(effect.body, Const) or high - low >= limits.WRITTEN_VALUES:
        return ()
    return build_intervals([v for v in range(low, high + 1) if not low <= effect.apply(v) <= high])


def format_agreement_test(effects: Sequence[Effect], subject: str) -> str:
    """A `.doo` test that all `effects` give one value for the integer `subject`."""
    return f"({' == '.join(_format_expression(effect.body, subject) for effect in effects)})"


def _format_expression(node: Expr, subject: str) -> str:
    if isinstance(node, Const):
        return f"({node.value})" if node.value < 0 else str(node.value)
    if isinstance(node, Old):
        return subject
    if not isinstance(node, Operation):
        raise TypeError(f"an effect cannot contain a {type(node).__name__} node")
    operands = [_format_expression(operand, subject) for operand in node.operands]
    match node.name:
        case "abs" | "min" | "max":
            return f"{node.name}({', '.join(operands)})"
        case "not":
            return f"(not {operands[0]})"
        case "if":
            return "(if {} then {} else {})".format(*operands)
        case _:
            return f"({f' {node.name} '.join(operands)})"


class ValueTruthTable(NamedTuple):
    """One attribute's tests on sample values. A set of samples has a bit for each."""

    passing: dict[int, int]  # by the feature's bit, the samples for which it holds
    all_samples: int
    selected: int  # the samples inside the intervals that the table was built for

    def filter_samples(self, cube: Cube) -> int:
        mask, bits = cube
        samples = self.all_samples
        for bit, passing in self.passing.items():
            if mask & bit:
                samples &= passing if bits & bit else ~passing
        return samples


class SignatureConstraints:
    def __init__(self, features: Sequence[Feature]) -> None:
        # For each (expression, after), the bit that compares it with each constant.
        self._equality_bits: dict[tuple[Expr, bool], dict[int, int]] = {}
        existence_tests: dict[object, list[tuple[int, bool]]] = {}
        self._tests: dict[Attribute, dict[int, Expr]] = {}  # by bit, those of one attribute alone
        self._get_table = cache(self._build_table)
        for index, feature in enumerate(features):
            if value_test := extract_value_test(feature.predicate.body):
                self._tests.setdefault(value_test[0], {})[1 << index] = value_test[1]
            match feature.predicate.body:
                case Operation("==", (side, Const(value)) | (Const(value), side)):
                    self._equality_bits.setdefault((side, feature.after), {})[value] = 1 << index
                case Quantifier("exists", variable, object_class, position, body):
                    key = variable, object_class, position, feature.after
                    existence_tests.setdefault(key, []).append((1 << index, body == TRUE))
        # The bit of each `exists` without a condition, and the mask of those that imply it.
        self._existence_implications = [
            (bit, sum(other for other, _ in group if other != bit))
            for group in existence_tests.values()
            for bit, is_unconditional in group
            if is_unconditional
        ]

    def filter_feasible_cubes(self, cubes: Iterable[Cube]) -> Cubes:
        """Cubes with the same possible signatures, each narrowed by what its own tests imply."""
        return tuple(filter(None, map(self._propagate_constraints, cubes)))

    def check_value_membership(
        self, cube: Cube, attribute: Attribute, intervals: Intervals
    ) -> bool | None:
        """Whether me's attribute is in `intervals` all over a cube. None if undetermined."""
        table = self._get_table(attribute, intervals)
        samples = table.filter_samples(cube)
        if not samples & table.selected:
            return False
        return None if samples & ~table.selected else True

    def _build_table(self, attribute: Attribute, intervals: Intervals) -> ValueTruthTable:
        low, high = attribute.type.low, attribute.type.high
        critical, tests = {low, high, *(end for ends in intervals for end in ends)}, {}
        for bit, test in self._tests.get(attribute, {}).items():
            if (values := find_critical_values(test, attribute.type)) is not None:
                critical.update(values)
                tests[bit] = test
        samples = sorted({v + d for v in critical for d in (-1, 0, 1) if low <= v + d <= high})
        passing = {}
        for bit, test in tests.items():
            with suppress(ZeroDivisionError, IndexError):  # dead branches are evaluated too
                passing[bit] = sum(
                    evaluate_expression(test, v) << index for index, v in enumerate(samples)
                )
        index_of = {value: index for index, value in enumerate(samples)}
        selected = sum((2 << index_of[last]) - (1 << index_of[first]) for first, last in intervals)
        return ValueTruthTable(passing, (1 << len(samples)) - 1, selected)

    def _propagate_constraints(self, cube: Cube) -> Cube | None:
        mask, bits = cube
        for attribute in self._tests:
            table = self._get_table(attribute, ())
            if not (samples := table.filter_samples(cube)):
                return None
            for bit, passing in table.passing.items():
                if not samples & ~passing:
                    mask, bits = mask | bit, bits | bit
                elif not samples & passing:
                    mask |= bit
        for tests in self._equality_bits.values():
            group = sum(tests.values())
            if (bits & group).bit_count() > 1:
                return None
            if bits & group:
                mask |= group
        for general, specific in self._existence_implications:
            if mask & ~bits & general:
                if bits & specific:
                    return None
                mask |= specific
            elif bits & specific:
                mask, bits = mask | general, bits | general
        return mask, bits


get_signature_constraints = lru_cache(maxsize=256)(SignatureConstraints)
