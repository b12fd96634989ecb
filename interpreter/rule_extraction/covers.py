"""Cube covers of signature sets, and their two-level minimization."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import islice
from operator import and_, or_

from doo.interpreter.learning.version_space import Cube

Cubes = tuple[Cube, ...]
MAX_SPLIT_COUNT = 256
MAX_MINIMIZED_CUBE_COUNT = 12  # larger covers skip the containment check


@lru_cache(maxsize=256)  # many learners observe the same signatures
def find_small_cover(inside: Cubes, outside: Cubes) -> Cubes:
    """A small cover that contains all of `inside` and none of `outside`; the rest is don't-care.

    Each starts as a cube that is still uncovered, and keeps only the tests that it needs.
    """
    satisfied_by, refuted_by = _index_by_literal(inside, 0), _index_by_literal(outside, -1)
    uncovered, all_outside = (1 << len(inside)) - 1, (1 << len(outside)) - 1
    result: dict[Cube, int] = {}  # each with the bitset of `inside` that it covers
    for index in sorted(range(len(inside)), key=lambda index: inside[index][0].bit_count()):
        if not uncovered >> index & 1:
            continue
        tests, chosen = list(_iter_literals(inside[index])), list[Cube]()
        covered, overlapping = uncovered, all_outside
        while overlapping:
            scores = [
                (satisfied_by[test] & covered).bit_count()
                * (refuted_by.get(test, 0) & overlapping).bit_count()
                for test in tests
            ]
            chosen.append(best := tests.pop(scores.index(max(scores))))
            covered, overlapping = covered & satisfied_by[best], overlapping & ~refuted_by[best]
        for test in reversed(chosen.copy()):
            if (
                _merge_bitsets([refuted_by[other] for other in chosen if other != test])
                == all_outside
            ):
                chosen.remove(test)
        covered = reduce(and_, map(satisfied_by.__getitem__, chosen), (1 << len(inside)) - 1)
        result[
            _merge_bitsets([mask for mask, _ in chosen]),
            _merge_bitsets([bits for _, bits in chosen]),
        ] = covered
        uncovered &= ~covered
    return _remove_redundant_cubes(result)


def is_covered(cube: Cube, cover: Sequence[Cube]) -> bool:
    """Whether `cover` contains `cube`. False if undecided after MAX_SPLIT_COUNT splits."""
    return not list(islice(_iter_uncovered_cubes(cube, cover, MAX_SPLIT_COUNT), 1))


@lru_cache(maxsize=256)
def compute_complement(cubes: Cubes, max_cube_count: int) -> Cubes | None:
    """The complement of `cubes` as disjoint cubes, or None past about `max_cube_count` cubes."""
    uncovered = list(_iter_uncovered_cubes((0, 0), cubes, 2 * max_cube_count))
    return None if None in uncovered else tuple(filter(None, uncovered))


def _iter_uncovered_cubes(
    cube: Cube, cover: Sequence[Cube], max_split_count: int
) -> Iterator[Cube | None]:
    """The parts of `cube` outside `cover`, and then None if `max_split_count` is reached."""
    pending = [(cube, cover)]
    for _ in range(max_split_count):
        if not pending:
            return
        (mask, bits), cover = pending.pop()
        if not (cover := _filter_overlapping_cubes((mask, bits), cover)):
            yield mask, bits
        elif free := min((fixed & ~mask for fixed, _ in cover), key=int.bit_count):
            bit = free & -free
            pending += [((mask | bit, bits), cover), ((mask | bit, bits | bit), cover)]
    yield None


def intersect_covers(first: Sequence[Cube], second: Sequence[Cube]) -> Cubes:
    return tuple(
        (mask | fixed, bits | values)
        for mask, bits in first
        for fixed, values in _filter_overlapping_cubes((mask, bits), second)
    )


def _filter_overlapping_cubes(cube: Cube, cubes: Sequence[Cube]) -> list[Cube]:
    mask, bits = cube
    return [(fixed, values) for fixed, values in cubes if not (values ^ bits) & fixed & mask]


def _iter_literals(cube: Cube) -> Iterator[Cube]:
    mask, bits = cube
    while mask:
        bit = mask & -mask
        yield bit, bits & bit
        mask ^= bit


def _index_by_literal(cubes: Cubes, flip: int) -> dict[Cube, int]:
    """For each literal, the bitset of the cubes with it or, if `flip` is -1, its negation."""
    bitsets: dict[Cube, int] = {}
    for index, (mask, bits) in enumerate(cubes):
        for test in _iter_literals((mask, bits ^ flip)):
            bitsets[test] = bitsets.get(test, 0) | 1 << index
    return bitsets


def _merge_bitsets(bitsets: Sequence[int]) -> int:
    return reduce(or_, bitsets, 0)


def _remove_redundant_cubes(result: dict[Cube, int]) -> Cubes:
    for cube in sorted(result, key=lambda cube: result[cube].bit_count()):
        if not result[cube] & ~_merge_bitsets(
            [covered for other, covered in result.items() if other != cube]
        ):
            del result[cube]
    cubes = list(result)
    for cube in reversed(cubes.copy()) if len(cubes) <= MAX_MINIMIZED_CUBE_COUNT else ():
        if is_covered(cube, [other for other in cubes if other != cube]):
            cubes.remove(cube)
    return tuple(sorted(cubes, key=lambda cube: (cube[0].bit_count(), cube)))
