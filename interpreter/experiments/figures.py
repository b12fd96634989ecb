"""An experiment's figures: learning curves, the same against the optimum, and training steps."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from doo.interpreter.experiments.output_directory import get_figure_names
from doo.interpreter.experiments.protocol import CurvePoint
from doo.interpreter.experiments.results import (
    ExperimentResults,
    LearningCurve,
    find_first_optimal_point,
    format_number,
)
from doo.interpreter.experiments.settings import ExperimentStage

FloatArray = NDArray[np.float64]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("solid", (0, (5, 1.5)))
GREY = "#555555"
MARKERS, MARKERS_PER_LINE = "os^Dv<", 4
BOOTSTRAP_SAMPLE_COUNT, MAX_POINT_COUNT = 1_000, 2_000
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "savefig.dpi": 120,
}
NUMBER_FORMATTER = FuncFormatter(lambda value, _: format_number(value))


def draw_figures(results: ExperimentResults) -> dict[str, bytes]:
    """The PNG content of each figure, by file name."""
    plot_functions = plot_curves, plot_relative_curves, plot_training_steps
    names = get_figure_names(results.experiment.name)
    defaults = {key: value for key, value in rcParamsDefault.items() if key != "backend"}
    with rc_context(defaults | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {
            name: _encode_png(plot(results))
            for name, plot in zip(names, plot_functions, strict=True)
        }


def plot_curves(results: ExperimentResults) -> Figure:
    """A panel for each stage, and in it a line for each agent."""
    experiment = results.experiment
    labels = [agent.name for agent in experiment.agents]
    figure, panels = _build_panels(results, len(experiment.stages), "mean steps in a test", labels)
    for stage, axes in zip(experiment.stages, panels, strict=True):
        runs = [results.curves[stage.name, agent.name] for agent in experiment.agents]
        for index, agent_runs in enumerate(runs):
            _plot_mean_curve(
                axes,
                index,
                len(runs),
                agent_runs,
                stage,
                _compute_x_limit(runs, stage),
                lambda p: p.test_steps,
            )
        optimal_steps = float(np.mean([curve[0].optimal_steps for curve in runs[0]]))
        _configure_axes(axes, stage.name if len(panels) > 1 else "", stage, optimal_steps)
        axes.set_ylim(0, 1.05 * stage.test_steps)
    return figure


def plot_relative_curves(results: ExperimentResults) -> Figure:
    """A panel for each agent, and in it a line for each stage, which shows how the agent scales."""
    experiment, first = results.experiment, results.experiment.stages[0]
    labels = [stage.name for stage in experiment.stages]
    figure, panels = _build_panels(
        results, len(experiment.agents), "test steps / best plan", labels
    )
    stages = [replace(stage, test_after=first.test_after) for stage in experiment.stages]
    x_limit = _compute_x_limit(list(results.curves.values()), first)
    for agent, axes in zip(experiment.agents, panels, strict=True):
        for index, stage in enumerate(stages):
            runs = results.curves[stage.name, agent.name]
            _plot_mean_curve(
                axes,
                index,
                len(stages),
                runs,
                stage,
                x_limit,
                lambda p: p.test_steps / p.optimal_steps,
            )
        _configure_axes(axes, agent.name, first, 1)
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(NUMBER_FORMATTER)
        axes.yaxis.set_minor_formatter(NullFormatter())
    for axes in panels:
        axes.set_ylim(0.85, max(2, *(panel.get_ylim()[1] for panel in panels)))
    return figure


def plot_training_steps(results: ExperimentResults) -> Figure:
    """A row for each stage and agent: a dot for each run, and a bar at the median."""
    experiment = results.experiment
    rows = len(results.summary) + len(experiment.published)
    figure = Figure((9, 1.3 + 0.33 * rows), layout="constrained")
    axes, labels, notes = figure.subplots(), [], []
    step_counts = [published.step_count for published in experiment.published]
    for row, line in enumerate(results.summary):
        colour = _get_line_style(row % len(experiment.agents))["color"]
        optimal_points = map(find_first_optimal_point, results.curves[line.stage, line.agent])
        steps = [point.train_steps for point in optimal_points if point]
        step_counts += steps
        jitter = np.linspace(-0.22, 0.22, len(steps)) if len(steps) > 1 else np.zeros(len(steps))
        axes.scatter(steps, row + jitter, s=14, color=colour, alpha=0.55, linewidths=0)
        if line.train_steps is not None:
            axes.vlines(line.train_steps, row - 0.36, row + 0.36, color=colour, linewidth=2.5)
        labels.append(f"{line.stage}: {line.agent}" if len(experiment.stages) > 1 else line.agent)
        note = [] if line.train_steps is None else [format_number(line.train_steps)]
        if failed_count := line.runs - len(steps):
            note.append(f"{failed_count} of {line.runs} never")
        notes.append("; ".join(note))
    for row, published in enumerate(experiment.published, len(labels)):
        axes.scatter([published.step_count], [row], marker="D", color=GREY)
        labels.append(f"{published.name} (published)")
        notes.append(format_number(published.step_count))
    axes.set_xscale("symlog", linthresh=10, linscale=0.3)
    min_steps, max_steps = min(step_counts, default=0), max([*step_counts, 10])
    ticks = [0, *(digit * 10**power for power in range(1, 10) for digit in (1, 3))]
    axes.set_xticks(ticks, list(map(format_number, ticks)))
    axes.set_xlim(min_steps / 1.5 if min_steps > 15 else -2, 1.5 * max_steps)
    axes.set_yticks(range(rows), labels)
    axes.secondary_yaxis("right").set_ticks(range(rows), notes)
    axes.set_ylim(rows - 0.5, -0.5)
    axes.grid(axis="x")
    axes.set_xlabel("training steps until every test is optimal (dots: runs; bar: median)")
    figure.suptitle(experiment.title, fontweight="bold")
    return figure


def compute_confidence_interval(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The 95% bootstrap interval of each column's mean. Rows are runs."""
    runs = len(values)
    weights = (
        np.random.default_rng(0).multinomial(runs, [1 / runs] * runs, BOOTSTRAP_SAMPLE_COUNT) / runs
    )
    low, high = np.percentile(weights @ values, [2.5, 97.5], axis=0)
    return low, high


def align_curves(
    runs: Sequence[LearningCurve],
    stage: ExperimentStage,
    x_limit: int,
    get_metric: Callable[[CurvePoint], float],
) -> tuple[NDArray[np.int64], FloatArray]:
    """Common x values, and each run's latest value at each; a finished run keeps its last."""
    x_values = [[_get_x_value(point, stage) for point in curve] for curve in runs]
    grid = np.unique([x_limit, *(position for positions in x_values for position in positions)])
    if len(grid) > MAX_POINT_COUNT:
        grid = grid[np.linspace(0, len(grid) - 1, MAX_POINT_COUNT).astype(int)]
    values = [
        np.array([get_metric(point) for point in curve])[
            np.searchsorted(positions, grid, "right") - 1
        ]
        for curve, positions in zip(runs, x_values, strict=True)
    ]
    return grid, np.array(values, dtype=float)


def _get_x_value(point: CurvePoint, stage: ExperimentStage) -> int:
    return point.episode if stage.test_after == "episode" else point.train_steps


def _compute_x_limit(lines: Sequence[Sequence[LearningCurve]], stage: ExperimentStage) -> int:
    """The x axis's maximum, with a margin after the last step so that it is visible."""
    last = max(_get_x_value(curve[-1], stage) for runs in lines for curve in runs)
    return max(1, last if stage.test_after == "episode" else ceil(1.08 * last))


def _plot_mean_curve(
    axes: Axes,
    index: int,
    count: int,
    runs: Sequence[LearningCurve],
    stage: ExperimentStage,
    x_limit: int,
    get_metric: Callable[[CurvePoint], float],
) -> None:
    grid, values = align_curves(runs, stage, x_limit, get_metric)
    style, is_step_plot = _get_line_style(index), stage.test_after == "change"
    mean, drawstyle = values.mean(axis=0), "steps-post" if is_step_plot else "default"
    axes.plot(grid, mean, drawstyle=drawstyle, markevery=[], **style)
    # Each line offsets its markers, so that overlapping lines stay visible.
    phase = (index + 0.5) / count
    marker_positions = np.round(x_limit * (np.arange(MARKERS_PER_LINE) + phase) / MARKERS_PER_LINE)
    marker_indices = np.searchsorted(grid, marker_positions, "right") - 1
    axes.scatter(
        marker_positions,
        mean[marker_indices],
        s=28,
        marker=style["marker"],
        color=style["color"],
        zorder=3,
    )
    step: Any = "post" if is_step_plot else None
    axes.fill_between(
        grid,
        *compute_confidence_interval(values),
        color=style["color"],
        alpha=0.18,
        lw=0,
        step=step,
    )
    axes.set_xlim(-0.02 * x_limit, x_limit)


def _get_line_style(index: int) -> dict[str, Any]:
    dashes, colour = divmod(index, len(COLOURS))
    line = {"color": COLOURS[colour], "linestyle": DASHES[dashes % len(DASHES)], "linewidth": 1.7}
    return line | {"marker": MARKERS[colour], "markersize": 5.5}


def _configure_axes(axes: Axes, title: str, stage: ExperimentStage, optimal_steps: float) -> None:
    axes.axhline(optimal_steps, color="black", linestyle=":", linewidth=1, zorder=2.5)
    axes.set_title(title)
    axes.set_xlabel("training episodes" if stage.test_after == "episode" else "training steps")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _build_panels(
    results: ExperimentResults, count: int, y_label: str, line_labels: list[str]
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, and the legend in an unused cell."""
    columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    has_legend_column = rows * columns == count
    widths = [{1: 2.0, 2: 1.25}.get(columns, 1.0)] * columns + [0.85] * has_legend_column
    size = 3.3 * sum(widths), 0.5 + (2.7 if rows > 1 else 3.3) * rows
    figure = Figure(size, layout="constrained")
    grid = figure.add_gridspec(rows, len(widths), width_ratios=widths)
    panels = [figure.add_subplot(grid[divmod(cell, columns)]) for cell in range(count)]
    for axes in panels[::columns]:
        axes.set_ylabel(y_label)
    legend_axes = figure.add_subplot(grid[:, -1] if has_legend_column else grid[-1, -1])
    legend_axes.set_axis_off()
    figure.suptitle(results.experiment.title, fontweight="bold")
    runs = results.experiment.runs
    lines = [Line2D([], [], **_get_line_style(index)) for index in range(len(line_labels))]
    lines.append(Line2D([], [], color="black", linestyle=":", linewidth=1))
    note = f"Mean of {runs} runs, with its 95% interval." if runs > 1 else "One run."
    legend = legend_axes.legend(
        lines,
        [*line_labels, "best plan"],
        loc="center left",
        title=f"{note}\nA failed test counts as the cut-off.",
        alignment="left",
    )
    legend.get_title().set(color=GREY, fontsize=9)
    return figure, panels


def _encode_png(figure: Figure) -> bytes:
    """With a palette, which makes the file a third of the size."""
    figure.savefig(buffer := io.BytesIO(), format="png")
    image = Image.open(buffer).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(encoded := io.BytesIO(), "PNG", optimize=True)
    return encoded.getvalue()
