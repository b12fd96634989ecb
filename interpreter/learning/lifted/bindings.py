"""Lists the arguments with which an action is not yet known to fail."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from doo.dsl.ir.expressions import Argument, Feature, walk_expression
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.jit import compile_function
from doo.interpreter.compiler.memory import allocate_zeros, make_array
from doo.interpreter.compiler.relational_native import ARGUMENTS
from doo.interpreter.learning.lifted import bindings_native as native
from doo.interpreter.learning.lifted.version_space import LiftedVersionSpace, iter_bits
from doo.interpreter.simulation.state import State

MAX_ROW_COUNT = 1 << 14  # per state
HASH_TABLE_SIZE = 1 << 14
MAX_BINDING_COUNT = 20_000_000  # partial bindings, over all states of one search


class BindingFinder:
    """Serves one search: an unknown signature is reported only in the first state that has it."""

    def __init__(
        self,
        compiled_domain: CompiledDomain,
        space: LiftedVersionSpace,
        id_ranges: Mapping[str, range],
    ) -> None:
        hypothesis = space.hypothesis
        ranges = [id_ranges[p.object_class.name] for p in hypothesis.action.parameters]
        self.parameter_count = len(ranges)
        literals = [hypothesis.get_literal(index) for index in iter_bits(space.literals)]
        depths = {feature: _compute_depth(feature) for feature, _ in literals}
        clauses = [[*map(hypothesis.get_literal, iter_bits(clause))] for clause in space.clauses]
        level_words: list[int] = []
        test_words: list[int] = []
        clause_words: list[int] = []
        offsets, literal_set = dict[Feature, int](), set(literals)
        for depth, ids in enumerate(ranges or [range(1)]):
            first_test, first_clause = len(test_words), len(clause_words)
            for feature in (f for f in depths if depths[f] == depth):
                offsets[feature] = len(test_words)
                test_words += [compiled_domain.predicate_addresses[feature.predicate], 0]
                test_words += [(feature, polarity) in literal_set for polarity in (True, False)]
            for clause in clauses:
                if max(depths[feature] for feature, _ in clause) == depth:
                    clause_words.append(len(clause))
                    clause_words += [n for f, polarity in clause for n in (offsets[f], polarity)]
            level_words += [ids.start, ids.stop, first_test, len(test_words)]
            level_words += [first_clause, len(clause_words), 1, 0]
        level_count = max(len(ranges), 1)
        self.join = native.BindingJoin(
            levels=make_array("q", level_words),
            level_count=level_count,
            tests=make_array("q", test_words),
            clauses=make_array("q", clause_words),
            arguments=compiled_domain.header + ARGUMENTS,
            seen_hashes=allocate_zeros("q", HASH_TABLE_SIZE),
            hash_mask=HASH_TABLE_SIZE - 1,
            rows=allocate_zeros("i", MAX_ROW_COUNT * (level_count + 1)),
            row_capacity=MAX_ROW_COUNT,
            remaining_work=MAX_BINDING_COUNT,
        )

    @property
    def binding_count(self) -> int:
        return MAX_BINDING_COUNT - self.join.remaining_work

    @property
    def is_exhausted(self) -> bool:
        return self.join.remaining_work <= 0

    def iter_bindings(self, state: State) -> Iterator[tuple[tuple[int, ...], bool]]:
        """The arguments, and whether the action is known to be applicable with them."""
        row_count = compile_function(native.find_bindings)(self.join.address, state.address)
        width = self.join.level_count + 1
        words = self.join.rows[: row_count * width].tolist()
        for start in range(0, len(words), width):
            yield tuple(words[start + 1 : start + 1 + self.parameter_count]), bool(words[start])


def _compute_depth(feature: Feature) -> int:
    nodes = walk_expression(feature.predicate.body)
    return max((node.index for node in nodes if isinstance(node, Argument)), default=0)
