"""`doo learn`, also known as `doo-learn`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from doo.cli import common
from doo.cli.plan import format_summary
from doo.dsl.support.errors import DooError
from doo.dsl.support.messages import format_count

if TYPE_CHECKING:
    from doo.interpreter.api.learn import LearningResult

MAX_LISTED_TESTS = 20
MIN_STEPS_FOR_RATE = 10_000  # the rate of a shorter trace is mostly noise


@click.command("learn")
@click.argument("file")
@common.seed_option
@click.option(
    "--predictor",
    type=click.Choice(["exact", "paper"]),
    help="exact, the default, needs the fewest samples. paper is the paper's Algorithm 2.",
)
@click.option(
    "--learn-rewards/--no-learn-rewards",
    default=None,
    help="Learn the rewards as well. By default, only from traces, and if FILE gives none.",
)
@click.option(
    "--discover",
    is_flag=True,
    help="Discover the predicates: only classes and action names are needed. Not KWIK.",
)
@click.option("--model", metavar="IN", help="Resume from a saved model.")
@click.option("--out", metavar="MODEL", help="Save the model, even after Ctrl-C.")
@click.option(
    "--train", metavar="NAME", multiple=True, help="Train on this problem or PDDL file instead."
)
@click.option(
    "--problem", metavar="NAME", multiple=True, help="Test on this problem or PDDL file instead."
)
@click.option("--traces", metavar="TRACE", multiple=True, help="Learn from recorded steps instead.")
@click.option("--record", metavar="TRACE", help="Write the steps taken as a trace.")
@common.levels_option
@common.level_option
@click.option(
    "--max-steps",
    metavar="N",
    type=common.POSITIVE_INTEGER,
    help="Stop training. [default: 1000000]",
)
@click.option(
    "--time-limit",
    metavar="S",
    type=common.POSITIVE_NUMBER,
    help="Seconds for each test. [default: 60]",
)
@common.json_option
def learn_model(file: str, as_json: bool, **options: Any) -> int:
    """Learn FILE's rules on its training problems or from traces, then solve its tests zero-shot.

    Exits 1 after a refuted hypothesis, a wrong final model, or a test that is not solved.
    """
    from doo.interpreter.api.learn import learn
    from doo.interpreter.learning.agent import TrainingStatistics

    domain, statistics = common.load_domain(file), TrainingStatistics()
    arguments = {name: value for name, value in options.items() if value is not None}
    if options["traces"] and options["max_steps"]:
        raise click.UsageError(
            "--max-steps limits the learner's own steps; --traces are read in full"
        )
    try:
        with common.show_progress(statistics.__str__):
            result = learn(domain, statistics=statistics, **arguments)
    except DooError as error:
        if as_json:
            common.print_json(statistics.to_json() | {"tests": [], "error": str(error)})
        raise
    if options["traces"] and result.steps >= MIN_STEPS_FOR_RATE:
        rate = f"{result.steps / result.seconds:,.0f} a second"
        common.print_notice(f"read {result.steps:,} steps in {result.seconds:.2f} s, {rate}")
    if as_json:
        common.print_json(result.to_json())
    else:
        common.print_text("\n".join(_format_report(result, options["out"], options["record"])))
    return int(not all(test.reaches_goal for test in result.tests))


def _format_report(result: LearningResult, out: str | None, record: str | None) -> list[str]:
    from doo.interpreter.rule_extraction.rule_text import format_model

    model = result.model
    lines = [format_model(model, brief=True), ""]
    if model.discovery:
        method, bound_note = "by discovering its predicates", ""
    else:
        bound = f"{model.bound:,}" if model.bound < 10**12 else f"2^{model.bound.bit_length()}"
        method, bound_note = f"with the {model.predictor} predictor", f" (KWIK bound: {bound})"
    lines.append(
        f"Learned {model.domain.name} in {format_count(result.steps, 'step')} over"
        f" {format_count(result.episodes, 'episode')}, {method}."
    )
    lines.append(
        f"Unknown steps: {result.unknown:,}{bound_note}. Wrong predictions: {result.wrong}."
    )
    if model.discovery:
        lines.append("The model is the simplest that fits those steps. It is not KWIK.")
    lines.append(result.audit.text)
    lines += model.list_space_notes()
    if result.cut_short:
        lines.append(f"More may be left to learn: {result.cut_short}.")
    if out:
        lines.append(f"Saved the model as {out}.")
    if record:
        lines.append(f"Recorded the steps in {record}.")
    return lines + _format_test_report(result)


def _format_test_report(result: LearningResult) -> list[str]:
    if not (tests := result.tests):
        return []
    lines = ["", "Zero-shot, with no more learning:"]
    if len(tests) > MAX_LISTED_TESTS:
        failed = [test for test in tests if not test.reaches_goal]
        lines.append(f"  {len(tests) - len(failed):,} of {len(tests):,} solved")
        if feasible_count := sum(test.status == "feasible" for test in tests):
            lines[-1] += f", {feasible_count:,} of them not proved best"
        tests = failed
    return lines + [f"  {format_summary(test)}" for test in tests]
