"""Three classical planning domains in PDDL, and seeded generators of their problems."""

from itertools import combinations, pairwise
from random import Random

BLOCKSWORLD = """(define (domain blocksworld) (:requirements :strips :typing) (:types block)
  (:predicates (on ?top ?base - block) (on-table ?b - block) (clear ?b - block)
               (held ?b - block) (hand-free))
  (:action lift :parameters (?b - block)
    :precondition (and (hand-free) (clear ?b) (on-table ?b))
    :effect (and (held ?b) (not (hand-free)) (not (clear ?b)) (not (on-table ?b))))
  (:action lower :parameters (?b - block)
    :precondition (held ?b)
    :effect (and (hand-free) (clear ?b) (on-table ?b) (not (held ?b))))
  (:action stack :parameters (?top ?base - block)
    :precondition (and (held ?top) (clear ?base))
    :effect (and (hand-free) (clear ?top) (on ?top ?base) (not (held ?top)) (not (clear ?base))))
  (:action unstack :parameters (?top ?base - block)
    :precondition (and (hand-free) (clear ?top) (on ?top ?base))
    :effect (and (held ?top) (clear ?base)
                 (not (hand-free)) (not (clear ?top)) (not (on ?top ?base)))))"""
GRIPPER = """(define (domain gripper) (:requirements :strips :typing) (:types room ball hand)
  (:predicates (robot-in ?r - room) (ball-in ?b - ball ?r - room) (empty ?h - hand)
               (holds ?h - hand ?b - ball))
  (:action go :parameters (?from ?to - room)
    :precondition (robot-in ?from) :effect (and (robot-in ?to) (not (robot-in ?from))))
  (:action grasp :parameters (?b - ball ?r - room ?h - hand)
    :precondition (and (robot-in ?r) (ball-in ?b ?r) (empty ?h))
    :effect (and (holds ?h ?b) (not (ball-in ?b ?r)) (not (empty ?h))))
  (:action release :parameters (?b - ball ?r - room ?h - hand)
    :precondition (and (robot-in ?r) (holds ?h ?b))
    :effect (and (ball-in ?b ?r) (empty ?h) (not (holds ?h ?b)))))"""
MICONIC = """(define (domain miconic) (:requirements :strips :typing) (:types floor person)
  (:predicates (lift-on ?f - floor) (below ?low ?high - floor) (starts ?p - person ?f - floor)
               (ends ?p - person ?f - floor) (inside ?p - person) (arrived ?p - person))
  (:action enter :parameters (?f - floor ?p - person)
    :precondition (and (lift-on ?f) (starts ?p ?f)) :effect (inside ?p))
  (:action leave :parameters (?f - floor ?p - person)
    :precondition (and (lift-on ?f) (ends ?p ?f) (inside ?p))
    :effect (and (arrived ?p) (not (inside ?p))))
  (:action ascend :parameters (?from ?to - floor)
    :precondition (and (lift-on ?from) (below ?from ?to))
    :effect (and (lift-on ?to) (not (lift-on ?from))))
  (:action descend :parameters (?from ?to - floor)
    :precondition (and (lift-on ?from) (below ?to ?from))
    :effect (and (lift-on ?to) (not (lift-on ?from)))))"""


def format_problem(domain, objects, facts, goals):
    declarations = " ".join(f"{' '.join(names)} - {kind}" for kind, names in objects.items())
    init, goal = ("\n".join(f"({atom})" for atom in atoms) for atoms in (facts, goals))
    return f"""(define (problem generated) (:domain {domain}) (:objects {declarations})
      (:init {init}) (:goal (and {goal})))"""


def generate_blocksworld(block_count, seed):
    """About as many towers as the square root of the block count, as in a uniform state."""
    rng, blocks = Random(seed), [f"b{index}" for index in range(block_count)]

    def sample_towers():
        order = rng.sample(blocks, block_count)
        cuts = sorted(rng.sample(range(1, block_count), round(block_count**0.5) - 1))
        return [order[start:end] for start, end in pairwise([0, *cuts, block_count])]

    def list_stacked(towers):
        return [f"on {top} {base}" for tower in towers for base, top in pairwise(tower)]

    towers = sample_towers()
    facts = ["hand-free", *list_stacked(towers)]
    facts += [atom for tower in towers for atom in (f"on-table {tower[0]}", f"clear {tower[-1]}")]
    goals = list_stacked(sample_towers())
    return BLOCKSWORLD, format_problem("blocksworld", {"block": blocks}, facts, goals)


def generate_gripper(ball_count):
    balls = [f"b{index}" for index in range(ball_count)]
    objects = {"room": ["west", "east"], "hand": ["left", "right"], "ball": balls}
    facts = ["robot-in west", "empty left", "empty right", *(f"ball-in {b} west" for b in balls)]
    return GRIPPER, format_problem("gripper", objects, facts, [f"ball-in {b} east" for b in balls])


def generate_miconic(passenger_count, floor_count, seed):
    rng, people = Random(seed), [f"p{index}" for index in range(passenger_count)]
    floors = [f"f{index}" for index in range(floor_count)]
    facts = ["lift-on f0", *(f"below {low} {high}" for low, high in combinations(floors, 2))]
    for person in people:
        start, end = rng.sample(floors, 2)
        facts += [f"starts {person} {start}", f"ends {person} {end}"]
    goals = [f"arrived {person}" for person in people]
    return MICONIC, format_problem("miconic", {"floor": floors, "person": people}, facts, goals)
