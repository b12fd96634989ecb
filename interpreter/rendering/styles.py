"""Each object's appearance: defaults from its role and values, overridden by `style`.

A class's visual role is inferred from the rules, the goal and the legend, not from its name.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, cycle, repeat
from string import ascii_letters
from typing import Literal, NamedTuple

from doo.dsl.ir.colours import NAMED
from doo.dsl.ir.domain import Attribute, Domain, ObjectClass
from doo.dsl.ir.expressions import (
    TRUE,
    Condition,
    Connective,
    Feature,
    Quantifier,
    find_quantified_classes,
)
from doo.dsl.ir.maps import LegendObject, replace_position
from doo.interpreter.simulation.state import State

Colour = tuple[int, int, int]
Row = tuple[int, ...]
Offset = tuple[int, int]

DEFAULTS_BY_ROLE = {
    "agent": ("circle", "#2f7de1"),
    "target": ("ring", "#2e9e5b"),
    "obstacle": ("block", "#566175"),
}
MOVER_COLOURS = ("#d9922e", "#a2674a", "#7f8c3a")
PALETTE = ("#9b59d0", "#e2574c", "#17a2b0", "#d9a514", "#d6569b", "#6a9f2f", "#5c6bc0", "#8d6e63")
MUTED_COLOURS = {  # for enum members; the colours of CSS with these names are harsh
    "red": "#e2574c",
    "orange": "#f08c2b",
    "yellow": "#f5c518",
    "green": "#2e9e5b",
    "blue": "#2f7de1",
    "purple": "#9b59d0",
}
SHAPES = ("diamond", "triangle", "star", "cross")
APPEARANCE_CACHE_SIZE = 4096  # for each class

VisualRole = Literal["agent", "mover", "target", "obstacle", "other"]


class Appearance(NamedTuple):
    shape: str
    colour: Colour
    symbol: str  # in text
    styled_symbol: bool  # whether a style chose it, and not the legend
    label: str  # written on the shape
    flags: tuple[bool, ...]  # each shown as a dot, if true
    facing: Offset | None
    side: Offset | None  # of its square, for an object that stands between squares


class ClassStyle:
    """Computes the appearances of one class's objects."""

    def __init__(
        self, domain: Domain, cls: ObjectClass, role: VisualRole, defaults: dict[str, str]
    ) -> None:
        self.cls, self.role = cls, role
        self.styles = [style for style in domain.styles if style.owner == cls.name]
        self.legend_entries = list_legend_entries(domain, cls)
        self.non_position_attributes = [a for a in cls.attributes if a not in (cls.position or ())]
        mutable_attributes = find_mutable_attributes(domain)
        self.mutable_attributes = [
            attribute
            for attribute in self.non_position_attributes
            if attribute in mutable_attributes
        ]
        self.defaults = defaults
        for attribute in reversed(self.non_position_attributes if cls.position else ()):
            if attribute.type.kind == "int":
                defaults["label"] = f"@{attribute.name}"
            elif (
                attribute.type.kind == "enum" and not attribute.type.offsets and role != "obstacle"
            ):
                defaults["colour"] = f"@{attribute.name}"
        self.get_appearance = lru_cache(APPEARANCE_CACHE_SIZE)(self._compute_appearance)

    @property
    def is_movable(self) -> bool:
        return self.role in ("agent", "mover")

    def evaluate_conditions(self, state: State) -> list[list[bool]]:
        """For each style with a condition, whether each object meets it."""
        conditions = [style.condition for style in self.styles if style.condition != TRUE]
        return [state.evaluate_condition(self.cls.name, condition) for condition in conditions]

    def list_appearances(self, state: State) -> Iterator[Appearance]:
        """One for each object, in order."""
        count = len(state.rows[self.cls.name])
        values = _transpose_columns(
            [state.get_column(a).tolist() for a in self.non_position_attributes], count
        )
        return map(
            self.get_appearance, values, _transpose_columns(self.evaluate_conditions(state), count)
        )

    def _compute_appearance(self, values: Row, matches: tuple[bool, ...]) -> Appearance:
        attribute_values = dict(zip(self.non_position_attributes, values, strict=True))
        overrides: dict[str, str] = {}
        remaining_matches = iter(matches)
        for style in self.styles:
            if style.condition == TRUE or next(remaining_matches):
                overrides = {**style.settings, **overrides}
        symbol, legend_object = self._find_nearest_legend_entry(attribute_values)
        settings = self.defaults | ({"symbol": symbol} if legend_object else {}) | overrides
        attribute_by_reference = {f"@{a.name}": (a, value) for a, value in attribute_values.items()}

        colour, label = settings["colour"], settings.get("label", "")
        if colour in attribute_by_reference:
            colour = _get_member_colour(*attribute_by_reference[colour])
        if label in attribute_by_reference:
            label = attribute_by_reference[label][0].type.format_value(
                attribute_by_reference[label][1]
            )
        # Conditional styles replace the default dots for bool attributes.
        flags = [
            bool(v) for a, v in attribute_values.items() if a.type.kind == "bool" and not matches
        ]
        offsets = [a.type.offsets[value] for a, value in attribute_values.items() if a.type.offsets]
        side = legend_object.side if legend_object else None
        return Appearance(
            settings["shape"],
            parse_colour(colour),
            settings["symbol"],
            "symbol" in overrides,
            label,
            tuple(flags),
            offsets[0] if offsets and any(offsets[0]) and not side else None,
            side,
        )

    def _find_nearest_legend_entry(
        self, attribute_values: dict[Attribute, int]
    ) -> tuple[str, LegendObject | None]:
        """The legend entry that differs from the object in the fewest mutable attributes."""

        def find_differences(entry: tuple[str, LegendObject]) -> set[Attribute]:
            return {
                a for a, value in attribute_values.items() if entry[1].values[a.column] != value
            }

        matching = (
            e for e in self.legend_entries if find_differences(e) <= {*self.mutable_attributes}
        )
        return min(matching, key=lambda entry: len(find_differences(entry)), default=("", None))

    def strip_position(self, row: Row) -> tuple[str, Row]:
        """The class name and `row` with position (0, 0), as the legend stores objects."""
        return self.cls.name, replace_position(self.cls, row, 0, 0)


@lru_cache(maxsize=64)
def build_class_styles(domain: Domain) -> tuple[ClassStyle, ...]:
    """One for each class, in the order in which they are drawn: the agent is on top."""
    shapes, colours, mover_colours = cycle(SHAPES), cycle(PALETTE), cycle(MOVER_COLOURS)
    used_symbols = {*domain.legend.squares, *domain.legend.edges}
    class_styles: list[ClassStyle] = []
    for name, role in assign_roles(domain).items():
        cls = domain.classes[name]
        if role == "mover":
            shape, colour = "square", next(mover_colours)
        elif role == "other":
            is_plain = not cls.position or any(
                a.type.offsets for a in cls.attributes
            )  # for an arrow
            shape, colour = "circle" if is_plain else next(shapes), next(colours)
        else:
            shape, colour = DEFAULTS_BY_ROLE[role]
            if any(other.role == role for other in class_styles):
                colour = next(colours)
        candidates = chain("#" * (role == "obstacle"), name[0], name.lower(), ascii_letters)
        used_symbols.add(
            symbol := next(
                (candidate for candidate in candidates if candidate not in used_symbols), "?"
            )
        )
        defaults = {"shape": shape, "colour": colour, "symbol": symbol}
        class_styles.append(ClassStyle(domain, cls, role, defaults))
    order = ["obstacle", "target", "other", "mover", "agent"]
    return tuple(sorted(class_styles, key=lambda class_style: order.index(class_style.role)))


def parse_colour(colour: str) -> Colour:
    red, green, blue = bytes.fromhex(colour[1:] if colour[0] == "#" else NAMED[colour.lower()])
    return red, green, blue


def _get_member_colour(attribute: Attribute, value: int) -> str:
    members = attribute.type.members
    if all(member.lower() in NAMED for member in members):
        return MUTED_COLOURS.get(members[value].lower(), members[value])
    return PALETTE[value % len(PALETTE)]


def _transpose_columns(columns: list[list[int]] | list[list[bool]], count: int) -> Iterator[Row]:
    return zip(*columns, strict=True) if columns else repeat((), count)


def find_mutable_attributes(domain: Domain) -> set[Attribute]:
    """The attributes that a rule may change; all of them if the domain has no rules."""
    if not domain.has_rules:
        return {*domain.attributes, *(relation.attribute for relation in domain.relations.values())}
    if domain.is_relational:
        from doo.interpreter.simulation import relational_table

        return set(relational_table.find_mutable_attributes(domain, domain.actions))
    return {
        r.attribute for action in domain.actions for r in action.rules if not r.effect.is_identity
    }


def list_legend_entries(domain: Domain, cls: ObjectClass) -> list[tuple[str, LegendObject]]:
    """The characters that stand for one object of a class, or for one on each side of an edge."""
    single_entries = [(symbol, p) for symbol, p in domain.legend.squares.items() if len(p) == 1]
    entries = [*single_entries, *domain.legend.edges.items()]
    return [
        (symbol, p) for symbol, legend_objects in entries for p in legend_objects if p.owner is cls
    ]


def assign_roles(domain: Domain) -> dict[str, VisualRole]:
    mutable_attributes = find_mutable_attributes(domain)
    grid_classes = [cls for cls in domain.classes.values() if cls.position]
    legend_objects = {cls: list_legend_entries(domain, cls) for cls in grid_classes}
    obstacle_classes = {
        cls for cls in grid_classes if any(s == "#" or p.edge for s, p in legend_objects[cls])
    }
    movable_classes = [
        cls for cls in grid_classes if mutable_attributes.intersection(cls.position or ())
    ]
    movable_classes.sort(key=lambda cls: "@" not in dict(legend_objects[cls]))
    if not domain.has_rules:
        movable_classes = [cls for cls in movable_classes if cls not in obstacle_classes][:1]
    if not obstacle_classes:
        obstacle_classes = set(_find_obstacle_classes(domain))
    goal_classes = find_quantified_classes(domain.goal)

    roles: dict[str, VisualRole] = dict.fromkeys(domain.classes, "other")
    for cls in grid_classes:
        if cls in movable_classes:
            roles[cls.name] = "agent" if cls is movable_classes[0] else "mover"
        elif cls in obstacle_classes:
            roles[cls.name] = "obstacle"
        elif cls in goal_classes and (
            not domain.has_rules or mutable_attributes.isdisjoint(cls.attributes)
        ):
            roles[cls.name] = "target"
    return roles


def _find_obstacle_classes(domain: Domain) -> Iterator[ObjectClass]:
    """The classes of which one object on a given square blocks a move."""
    for action in domain.actions:
        for attribute, _, condition, *_ in action.rules:
            if attribute.name and attribute in (
                domain.classes[attribute.class_name].position or ()
            ):
                for feature in _list_negated_features(condition):
                    match feature.predicate.body:
                        case Quantifier("exists", _, object_class, at, body) if at and body == TRUE:
                            yield object_class


def _list_negated_features(condition: Condition) -> Iterator[Feature]:
    match condition:
        case Connective("and", operands):
            for operand in operands:
                yield from _list_negated_features(operand)
        case Connective("not", (Feature() as feature,)):
            yield feature
