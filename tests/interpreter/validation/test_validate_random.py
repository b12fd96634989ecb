"""The semantic checks on random domains, against brute force with the reference evaluator."""

from random import Random

import pytest

import doo
from support import reference
from support.random_domains import generate_domain
from support.soundness import Graph


def list_transitions(graph, hypothesis):
    """Each (signature, old, new) for `hypothesis`."""
    attribute = hypothesis.attribute
    for (source, action), (_, target) in graph.steps.items():
        if action == hypothesis.action.index:
            before, after = graph.states[source], graph.states[target]
            for me, row in enumerate(before[attribute.class_name]):
                signature = tuple(
                    reference.is_satisfied(f, before, None, me) for f in hypothesis.features
                )
                change = row[attribute.column], after[attribute.class_name][me][attribute.column]
                yield signature, *change


def has_decision_tree(effect_type, observations):
    """For at most two effects in use, or none conjunctive, as in these domains."""
    options = {}
    for signature, old, new in observations:
        consistent_effects = {effect for effect in effect_type.effects if effect.apply(old) == new}
        options[signature] = options.get(signature, consistent_effects) & consistent_effects
    for effect in effect_type.conjunctive:
        signatures = [
            signature
            for signature, consistent_effects in options.items()
            if consistent_effects == {effect}
        ]
        values = [set(column) for column in zip(*signatures, strict=True)]
        for signature, consistent_effects in options.items():
            if (
                signatures
                and effect not in consistent_effects
                and all(map(set.__contains__, values, signature))
            ):
                return False
    return all(options.values())


@pytest.mark.parametrize("seed", range(16))
def test_findings_match_brute_force(seed):
    text = generate_domain(seed, finite=True, hypotheses="outside")
    domain = doo.load_text(text)
    graphs = [Graph(domain, problem) for problem in domain.problems]
    (report,) = doo.validate(domain).reports

    hypothesis_name = text.partition("# defect: ")[2].partition("\n")[0].partition(" in ")[2]
    hypothesis = next(h for h in domain.hypotheses if str(h) == hypothesis_name)
    observations = [
        transition for graph in graphs for transition in list_transitions(graph, hypothesis)
    ]
    fits = any(
        has_decision_tree(effect_type, observations) for effect_type in hypothesis.effect_types
    )
    assert report.answers["hypotheses"].verdict == ("proved" if fits else "failed")
    assert all(f.diagnostic.span == hypothesis.span for f in report.answers["hypotheses"].findings)

    unsolvable = [f for f in report.findings if f.diagnostic.code == "goal-unreachable"]
    assert [f.witnesses[0].problem for f in unsolvable] == [
        g.name for g in graphs if g.best is None
    ]
    assert report.answers["ranges"].verdict == "proved"

    unfired_spans = {
        rule.span
        for action in domain.actions
        for rule in action.rules
        if not any(
            reference.is_satisfied(rule.condition, graph.states[source], None, me)
            for graph in graphs
            for source, index in graph.steps
            if index == action.index
            for me in range(len(graph.states[source][rule.attribute.class_name]))
        )
    }
    warned_spans = {f.diagnostic.span for f in report.answers["firing"].findings}
    assert {span for span in warned_spans if "<-" in span.source_line} == unfired_spans


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("predictor", ["exact", "paper"])
def test_the_transfer_check_matches_a_trained_model(seed, predictor):
    domain = doo.load_text(generate_domain(seed, finite=True, hypotheses="inside"))
    large = Graph(domain, domain.get_problem("large"))
    unknown = large.steps.keys() - large.list_known_steps(
        doo.learn(domain, predictor=predictor).model
    )
    result = doo.validate(domain, predictor=predictor).reports[0].answers["transfer"]
    assert result.verdict == ("failed" if unknown else "proved")
    depths = {0: 0}
    for (source, _), (_, target) in large.steps.items():
        depths.setdefault(target, depths[source] + 1)
    for finding in result.findings:
        assert len(finding.witnesses[0].actions) == 1 + min(depths[state] for state, _ in unknown)
        for counterexample in finding.witnesses:
            assert counterexample.start == domain.get_problem("large").sample_objects(Random(0))
            state = 0
            for name in counterexample.actions:
                step = state, next(a.index for a in domain.actions if a.name == name)
                state = large.steps[step][1]
            assert step in unknown
