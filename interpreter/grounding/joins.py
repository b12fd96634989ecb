"""Semi-naive evaluation of Datalog clauses, by hash joins."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from operator import itemgetter

from doo.dsl.ir.expressions import (
    OPERATORS,
    Const,
    Expr,
    ObjectId,
    Operation,
    RelationRead,
    walk_expression,
)
from doo.dsl.support import limits
from doo.interpreter.grounding.relaxation import Atom, Clause, TableKey, Term

Row = tuple[int, ...]


class JoinLimitError(Exception):
    """Evaluating `clause` needs more than `limits.JOIN_ROWS` rows."""

    def __init__(self, clause: Clause) -> None:
        self.clause = clause


class FactTable:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = set(rows)
        self._indexes: dict[Row, dict[Row, list[Row]]] = {}

    @cached_property
    def values(self) -> dict[Row, int]:
        """The last column by the others. Only for a table that no longer changes."""
        return {row[:-1]: row[-1] for row in self.rows}

    def get_index(self, columns: Row) -> Mapping[Row, list[Row]]:
        if columns not in self._indexes:
            self._indexes[columns] = {}
            self._extend_index(columns, self.rows)
        return self._indexes[columns]

    def add_rows(self, rows: set[Row]) -> None:
        """`rows` must be new."""
        self.rows |= rows
        for columns in self._indexes:
            self._extend_index(columns, rows)

    def _extend_index(self, columns: Row, rows: Iterable[Row]) -> None:
        index, get_key = self._indexes[columns], _make_projection(columns)
        for row in rows:
            index.setdefault(get_key(row), []).append(row)


Tables = Mapping[TableKey, FactTable]


def compute_fixpoint(
    clauses: Sequence[Clause], tables: Tables, check_size: Callable[[Clause, int], None]
) -> None:
    """Extend `tables` until no clause adds a row. `check_size` gets each count of new rows."""
    triggers: dict[TableKey, list[tuple[Clause, Atom | None]]] = {}
    for clause in clauses:
        for atom in clause.body:
            triggers.setdefault(atom.table, []).append((clause, atom))
    pending: list[tuple[Clause, Atom | None]] = [(clause, None) for clause in clauses]
    deltas: dict[TableKey, FactTable] = {}
    while pending:
        added: dict[TableKey, set[Row]] = {}
        for clause, start in pending:
            if all(tables[atom.table].rows for atom in clause.body):
                rows = _evaluate_clause(clause, tables, start, start and deltas[start.table])
                if rows := rows - tables[clause.head.table].rows:
                    known = added.setdefault(clause.head.table, set())
                    check_size(clause, len(rows - known))
                    known |= rows
        for key, rows in added.items():
            tables[key].add_rows(rows)
        deltas = {key: FactTable(rows) for key, rows in added.items()}
        pending = [trigger for key in added for trigger in triggers.get(key, ())]


def _evaluate_clause(
    clause: Clause, tables: Tables, start: Atom | None, delta: FactTable | None
) -> set[Row]:
    """The heads of the matches in which `start`, if given, is a row of `delta`."""
    terms = (term for atom in (clause.head, *clause.body) for term in atom.terms)
    constants = list(dict.fromkeys(term for term in terms if isinstance(term, Const)))
    columns: dict[Term, int] = {constant: index for index, constant in enumerate(constants)}
    rows = [tuple(constant.value for constant in constants)]
    atoms = list(clause.body)
    filters = {
        test: {node for node in walk_expression(test) if isinstance(node, ObjectId)}
        for test in clause.filters
    }

    def estimate_fanout(atom: Atom) -> float:
        variables = {term for term in atom.terms if isinstance(term, ObjectId)}
        free_count = len(variables - columns.keys())
        return free_count and float(len(tables[atom.table].rows) ** (free_count / len(variables)))

    while rows:
        for test in [test for test, variables in filters.items() if variables <= columns.keys()]:
            rows = list(filter(_compile_filter(test, columns, tables), rows))
            del filters[test]
        if not (atoms and rows):
            break
        atoms.remove(atom := start or min(atoms, key=estimate_fanout))
        rows = _join_rows(rows, columns, atom, delta or tables[atom.table], clause)
        start = delta = None
    if not rows:
        return set()
    return set(map(_make_projection([columns[term] for term in clause.head.terms]), rows))


def _join_rows(
    rows: list[Row], columns: dict[Term, int], atom: Atom, table: FactTable, clause: Clause
) -> list[Row]:
    """Append each matching row of `table` to each of `rows`, and add its terms to `columns`."""
    bound = tuple(position for position, term in enumerate(atom.terms) if term in columns)
    keys = map(_make_projection([columns[atom.terms[position]] for position in bound]), rows)
    if len(bound) == len(atom.terms):
        return list(compress(rows, map(table.rows.__contains__, keys)))
    index, width = table.get_index(bound), len(rows[0])
    matches: list[Collection[Row]] = [index.get(key, ()) for key in keys]
    if sum(map(len, matches)) > limits.JOIN_ROWS:
        raise JoinLimitError(clause)
    rows = [row + fact for row, facts in zip(rows, matches, strict=True) for fact in facts]
    for column, term in enumerate(atom.terms, width):
        if width <= (first := columns.setdefault(term, column)) < column:  # a repeated variable
            rows = [row for row in rows if row[first] == row[column]]
    return rows


def _make_projection(columns: Sequence[int]) -> Callable[[Row], Row]:
    if len(columns) > 1:
        return itemgetter(*columns)
    return itemgetter(slice(columns[0], columns[0] + 1) if columns else slice(0))


def _compile_filter(
    node: Expr, columns: Mapping[Term, int], tables: Tables
) -> Callable[[Row], int]:
    match node:
        case Const(value):
            return lambda _: value
        case ObjectId():
            return itemgetter(columns[node])
        case RelationRead(relation, arguments):
            parts = [_compile_filter(argument, columns, tables) for argument in arguments]
            values, default = tables[relation.attribute].values, relation.default
            return lambda row: values.get(tuple([part(row) for part in parts]), default)
        case Operation(name, operands):
            parts = [_compile_filter(operand, columns, tables) for operand in operands]
            function = OPERATORS[name]
            return lambda row: function(*[part(row) for part in parts])
    raise TypeError(f"a filter cannot contain a {type(node).__name__} node")
