"""Learns random domains with both predictors, and checks each model with the reference evaluator.

    python tests/support/soundness.py --count 10000 --jobs 2

A seed gives one set of rules and two hypothesis spaces. The first contains the rules: learning must
succeed, no reachable step may be mispredicted, and plans must be optimal. If the test problem has
steps that training cannot cover, its plan must be optimal over the known steps, and optimal overall
after training on that problem too. The second has a defect: learning may fail, but a returned model
must be correct. Odd seeds learn rewards as well.
"""

import os
import sys
import time
import traceback
from collections import Counter, deque
from functools import cache
from multiprocessing import Pool
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click

import doo
from doo.dsl.ir.expressions import PredicateCall, Quantifier, walk_expression
from doo.interpreter.learning.effect_learner import RefutedError
from doo.interpreter.simulation.simulator import Simulator
from doo.interpreter.validation.audit import WrongModelError
from support import reference
from support.random_domains import generate_domain

PREDICTORS = ("exact", "paper")
SEEDS_PER_PROCESS = 200  # machine code is never unloaded


class MismatchError(Exception):
    """The engine and the reference disagree."""


def memoize_predicates(evaluate_predicate, domain):
    """Memoize `evaluate_predicate` for one problem, by the mutable classes that it reads."""
    mutable_classes = {
        rule.attribute.class_name for action in domain.actions for rule in action.rules
    }
    results = {}

    @cache
    def find_mutable_classes(predicate):
        nodes = list(walk_expression(predicate.body))
        names = {cls.name for cls in predicate.subjects}
        names |= {node.object_class.name for node in nodes if isinstance(node, Quantifier)}
        called = (
            find_mutable_classes(node.predicate)
            for node in nodes
            if isinstance(node, PredicateCall)
        )
        return names.union(*called) & mutable_classes

    def evaluate_memoized(predicate, objects, me=None):
        key = (predicate, me, *[tuple(objects[name]) for name in find_mutable_classes(predicate)])
        if key not in results:
            results[key] = evaluate_predicate(predicate, objects, me)
        return results[key]

    return evaluate_memoized


class Graph:
    """The reachable state graph of a problem, from the reference evaluator."""

    def __init__(self, domain, problem):
        self.name = problem.name
        with patch.object(
            reference,
            "evaluate_predicate",
            memoize_predicates(reference.evaluate_predicate, domain),
        ):
            self.states, steps = reference.explore(
                domain, problem.sample_objects(Random(0)), 100_000
            )
            self.goals = [
                n for n, s in enumerate(self.states) if reference.evaluate_predicate(domain.goal, s)
            ]
        self.steps = {(source, a.index): (reward, target) for source, a, reward, target in steps}
        self.best = self.compute_best_reward(self.steps)

    def compute_best_reward(self, allowed):
        """Return the optimal plan reward over the `allowed` steps. No cycle has positive reward."""
        predecessors = [[] for _ in self.states]
        for source, action in allowed:
            reward, target = self.steps[source, action]
            predecessors[target].append((source, reward))
        best, queue = dict.fromkeys(self.goals, 0), deque(self.goals)
        while queue:
            target = queue.popleft()
            for source, reward in predecessors[target]:
                if source not in best or reward + best[target] > best[source]:
                    best[source] = reward + best[target]
                    queue.append(source)
        return best.get(0)

    def list_known_steps(self, model):
        """Return the steps that `model` predicts. Raise MismatchError for a wrong prediction."""
        simulator = Simulator(model.build_transition_model(), self.states[0])
        current_state, actions, known = simulator.state, model.domain.actions, []
        for (source, action), (reward, target) in self.steps.items():
            if action == 0:
                current_state.assign_objects(self.states[source])
                before = current_state.copy()
            current_state.restore(before)
            if outcome := simulator.step(actions[action]):
                if (outcome.amount, current_state.get_objects()) != (reward, self.states[target]):
                    state = self.states[source]
                    raise MismatchError(
                        f"{actions[action].name} is mispredicted in {self.name}: {state}"
                    )
                known.append((source, action))
        return known

    def compute_plan_reward(self, plan):
        if plan.status != "solved":
            return None
        state = total = 0
        for action in plan.steps:
            reward, state = self.steps[state, action.index]
            total += reward
        if state not in self.goals:
            raise MismatchError(f"the plan for {self.name} does not reach the goal")
        return total


def check_plan(graph, model, plan):
    """Return the outcome label of `plan`, which must be optimal over the known steps."""
    known = graph.list_known_steps(model)
    reward, knows_all = graph.compute_plan_reward(plan), len(known) == len(graph.steps)
    if reward != (best := graph.best if knows_all else graph.compute_best_reward(known)):
        raise MismatchError(
            f"the plan for {graph.name} is {plan.status} with {reward}, against {best}"
        )
    if graph.best is not None and plan.status == "unsolvable":
        raise MismatchError(f"{graph.name} is called unsolvable")
    if reward == graph.best:
        return "the best plan" if reward is not None else "no plan, and there is none"
    if reward is None:
        return "no plan, for steps that training cannot teach"
    return "the best plan on the steps that training can teach"


def check_realizable_space(domain, graphs, **options):
    learned = doo.learn(domain, **options)
    if learned.wrong or learned.cut_short or learned.unknown > learned.model.bound:
        raise MismatchError(f"training failed: {learned.to_json()}")
    small, large = graphs
    (plan,) = doo.plan(domain, "small", model=learned.model)
    check_plan(small, learned.model, plan)
    if small.compute_plan_reward(plan) != small.best:
        raise MismatchError("the plan for the training problem is not the best")
    outcome = check_plan(large, learned.model, learned.tests[0])
    if large.compute_plan_reward(learned.tests[0]) != large.best:
        (plan,) = doo.learn(domain, model=learned.model, train=["large"], **options).tests
        if large.compute_plan_reward(plan) != large.best:
            raise MismatchError("the plan is not the best even after training on the test problem")
    return outcome


def check_defective_space(domain, graphs, **options):
    try:
        learned = doo.learn(domain, **options)
    except RefutedError:
        return "refuted in training"
    except WrongModelError:
        return "stopped by the audit"
    small, large = graphs
    small.list_known_steps(learned.model)
    check_plan(large, learned.model, learned.tests[0])
    return "a model with no wrong prediction"


CHECKS = {"inside": check_realizable_space, "outside": check_defective_space}


def run_trial(seed):
    """Return the outcome counts of the four runs of `seed`, fault messages and CPU seconds."""
    start_time, outcomes, faults, graphs = time.process_time(), Counter(), [], None
    for space, check in CHECKS.items():
        domain = doo.load_text(generate_domain(seed, finite=True, hypotheses=space))
        graphs = graphs or [Graph(domain, domain.get_problem(name)) for name in ("small", "large")]
        for predictor in PREDICTORS:
            try:
                outcome = check(domain, graphs, predictor=predictor, learn_rewards=bool(seed % 2))
            except Exception:
                outcome = "FAULT"
                faults.append(f"seed {seed}, {space}, {predictor}: {traceback.format_exc(-2)}")
            outcomes[space, predictor, outcome] += 1
    return outcomes, faults, time.process_time() - start_time


@click.command(help=__doc__.partition("\n")[0])
@click.option("--count", default=100, show_default=True, help="Domains of each kind.")
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--jobs", default=1, show_default=True, type=click.IntRange(min=1))
def main(count, first, jobs):
    totals, fault_count, seconds = Counter(), 0, 0.0
    with TemporaryDirectory() as directory:
        os.environ["DOO_CACHE"] = directory  # avoid evicting the user's cache entries
        with Pool(jobs, maxtasksperchild=SEEDS_PER_PROCESS) as pool:
            for outcomes, faults, trial_seconds in pool.imap(
                run_trial, range(first, first + count)
            ):
                totals += outcomes
                fault_count, seconds = fault_count + len(faults), seconds + trial_seconds
                for fault in faults:
                    click.echo(fault)
    for (space, predictor, outcome), number in sorted(totals.items()):
        click.echo(f"{space:8} {predictor:6} {number:7,}  {outcome}")
    click.echo(
        f"{fault_count:,} faults in {2 * count:,} domains, each learned with both predictors"
    )
    click.echo(f"{1000 * seconds / max(1, 2 * count):.0f} ms of CPU a domain")
    sys.exit(fault_count > 0)


if __name__ == "__main__":
    main()
