"""Observed rewards as integer amounts, compared at the precision of their floating-point type."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from doo.dsl.ir.domain import REWARD_UNIT

FLOAT32_DIGITS = 6  # significant decimal digits that always survive a round trip through float32


class InexactAmount(int):
    """A float16 or float32 reward in REWARD_UNITs. Every amount in `bounds` rounds to it."""

    bounds: tuple[int, int]


class RewardMatcher:
    """Matches one action's observed rewards to known amounts, in either order of precision."""

    def __init__(self) -> None:
        self._rounded_amounts: list[InexactAmount] = []  # first observed as float16 or float32

    def match_amount(self, amount: int, candidates: Iterable[int]) -> int:
        """As `match_reward`, but also match an earlier rounded amount that `amount` rounds to."""
        known_amounts = list(candidates)
        if (matched := match_reward(amount, known_amounts)) in known_amounts:
            return matched
        for rounded in self._rounded_amounts:
            if rounded.bounds[0] <= amount <= rounded.bounds[1]:
                return int(rounded)
        if isinstance(amount, InexactAmount):
            self._rounded_amounts.append(amount)
        return matched


def convert_reward(value: int | float | Decimal, dtype: object = None) -> int:
    """Convert to REWARD_UNITs. `dtype` is that of the NumPy scalar or array that held `value`."""
    if isinstance(value, int):
        return value * REWARD_UNIT
    if dtype is not None and str(dtype) in ("float16", "float32"):
        return _convert_narrow_float(float(value), str(dtype), is_declared=True)
    # JSON and `float()` lose the type, but a widened float32 is still exactly a float32.
    if struct.unpack("f", struct.pack("f", value))[0] == float(value):
        return _convert_narrow_float(float(value), "float32", is_declared=False)
    return _round_to_amount(Decimal(str(value)))


def get_reward_bounds(amount: int) -> tuple[int, int]:
    """The lowest and highest exact amount that an observed `amount` may stand for."""
    return amount.bounds if isinstance(amount, InexactAmount) else (amount, amount)


def match_reward(amount: int, candidates: Iterable[int]) -> int:
    """The nearest of `candidates` that equals `amount` at its precision, or else `amount`."""
    low, high = get_reward_bounds(amount)
    matches = (candidate for candidate in candidates if low <= candidate <= high)
    return min(matches, key=lambda candidate: abs(candidate - amount), default=int(amount))


@lru_cache(maxsize=1024)
def _convert_narrow_float(value: float, dtype: str, is_declared: bool) -> int:
    exact = Decimal(value)
    if not is_declared and len(exact.normalize().as_tuple().digits) <= FLOAT32_DIGITS:
        return _round_to_amount(exact)  # such as -1.0 or 0.25: no sign of rounding
    import numpy as np

    narrow = np.dtype(dtype).type(value)
    shortest = Decimal(str(narrow))
    # A long binary fraction that is a valid reward, such as 1000.0078125, may be meant exactly.
    is_short = len(shortest.normalize().as_tuple().digits) <= FLOAT32_DIGITS
    is_rounded = is_declared or is_short or exact * REWARD_UNIT % 1 != 0
    amount = InexactAmount(_round_to_amount(shortest if is_rounded and exact % 1 else exact))
    largest = np.finfo(narrow.dtype).max
    neighbors = np.nextafter(narrow, np.array([-largest, largest])).tolist()
    low, high = (_round_to_amount(Decimal((value + each) / 2)) for each in neighbors)
    amount.bounds = low, high
    return amount


def _round_to_amount(value: Decimal) -> int:
    return int(value.quantize(Decimal(1) / REWARD_UNIT, ROUND_HALF_UP) * REWARD_UNIT)
