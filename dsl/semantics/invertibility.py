"""Whether an old and a new value always identify one of a set of effects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from doo.dsl.ir.domain import Effect, ValueType
from doo.dsl.ir.expressions import Const, Expr, Old, Operation, walk_expression

MAX_EVALUATED_TERMS = 300_000
SAMPLE_RADIUS = 100


class Invertibility(NamedTuple):
    collision: tuple[Effect, Effect, int] | None  # two effects, and an old value where they agree
    invertible: bool  # True only if proved


@lru_cache(maxsize=256)
def check_invertibility(effects: tuple[Effect, ...], type: ValueType) -> Invertibility:
    """Exact for linear effects and small types. Otherwise it samples values near constants."""
    if len(effects) < 2:
        return Invertibility(None, True)
    linear_forms = [
        linear_form for effect in effects if (linear_form := compute_linear_form(effect.body))
    ]
    if len(linear_forms) == len(effects):
        return _find_linear_collision(effects, linear_forms, type)
    terms = [term for effect in effects for term in walk_expression(effect.body)]
    max_value_count = MAX_EVALUATED_TERMS // len(terms)
    values: Sequence[int] = range(type.low, type.high + 1)
    complete = len(values) <= max_value_count
    if not complete:
        constants = [0, type.low, type.high, *(t.value for t in terms if isinstance(t, Const))]
        constants = list(
            dict.fromkeys(sign * constant for constant in constants for sign in (1, -1))
        )
        samples = (
            m + sign * d for d in range(SAMPLE_RADIUS) for m in constants for sign in (1, -1)
        )
        values = [value for value in dict.fromkeys(samples) if value in values][:max_value_count]
    for old in values:
        seen: dict[int, Effect] = {}
        for effect in effects:
            new = effect.apply(old)
            if type.low <= new <= type.high and seen.setdefault(new, effect) is not effect:
                return Invertibility((seen[new], effect, old), False)
    return Invertibility(None, complete)


def _find_linear_collision(
    effects: Sequence[Effect], linear_forms: list[tuple[int, int]], type: ValueType
) -> Invertibility:
    if (
        len(set(linear_forms)) == len(linear_forms)
        and len({slope for slope, _ in linear_forms}) == 1
    ):
        return Invertibility(None, True)
    for (first, (a, b)), (second, (c, d)) in combinations(
        zip(effects, linear_forms, strict=True), 2
    ):
        if a == c:
            intersections = (
                [max(type.low, min(0, type.high)), type.low, type.high] if b == d else []
            )
        else:
            intersections = [] if (d - b) % (a - c) else [(d - b) // (a - c)]
        for old in intersections:
            if type.low <= old <= type.high and type.low <= a * old + b <= type.high:
                return Invertibility((first, second, old), False)
    return Invertibility(None, len(set(linear_forms)) == len(linear_forms))


def compute_linear_form(body: Expr) -> tuple[int, int] | None:
    """The slope and intercept of an effect that has them."""
    match body:
        case Const(value):
            return 0, value
        case Old():
            return 1, 0
        case Operation("+" | "-" | "*" as name, (left, right)):
            if (first := compute_linear_form(left)) and (second := compute_linear_form(right)):
                (a, b), (c, d) = first, second
                if name != "*":
                    return (a + c, b + d) if name == "+" else (a - c, b - d)
                return None if a and c else (a * d + b * c, b * d)
    return None
