"""Charts of a study."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from equilib.contracts import Array
from equilib.report.charts.drawing import BLUE, GREY, ORANGE, RED, Chart, ellipse, legend, plain
from equilib.report.figures import by_coordinate, captions
from equilib.report.study import least_by_chance
from equilib.studies.findings import Study

_MOST_NAMED = 8
_MOST_DOTS = 300


def charts(study: Study) -> Iterator[Chart]:
    if not study.runs:
        return
    if len(study.scaled_errors) > 1 and study.plotted:
        each = "Each run's error, times the square root of its samples"
        if len(study.plotted) > 1 and study.predicted_covariance is not None:
            caption = f"{each}. The theory puts {100 * study.level:g}% of them inside the ellipse."
            yield Chart("Errors against the predicted ellipse", caption, partial(_scatter, study))
        yield Chart("Errors against the normal law", f"{each}, and the predicted density.", partial(_histogram, study))
    caption = "The share of runs whose interval held the reference. Chance alone could take it down to the dotted line."
    yield Chart("Coverage", caption, partial(_coverage, study))
    if (distances := study.manifold_distances) is not None and (distances[:, 1] > 0).any():
        caption = "The paper's iterates keep leaving the binding constraints, by distances that shrink like the step."
        yield Chart("Distance from the active manifold", caption, partial(_manifold, distances))


def _names(study: Study) -> list[str]:
    return captions(by_coordinate(study.reference, study.coverage))


def _scaled(study: Study, column: int) -> str:
    return f"√n (error in {plain(_names(study)[study.plotted[column]])})"


def _scatter(study: Study, axes: Axes) -> None:
    assert study.predicted_covariance is not None
    pair, errors = study.plotted[:2], study.scaled_errors[:, :2]
    dots = axes.scatter(
        errors[:, 0], errors[:, 1], s=9, color=BLUE, alpha=0.45, linewidths=0, rasterized=len(errors) > 2000
    )
    (curve,) = axes.plot(
        *ellipse(study.predicted_covariance[np.ix_(pair, pair)], study.level), color=ORANGE, zorder=0.9
    )
    if study.predicted_error[pair[1]] < 1e-2 * study.predicted_error[pair[0]]:
        axes.set_aspect("equal", adjustable="datalim")  # a flat ellipse should look flat
    legend(axes, [dots, curve], ["Runs", "Predicted"])
    axes.set(xlabel=_scaled(study, 0), ylabel=_scaled(study, 1))


def _histogram(study: Study, axes: Axes) -> None:
    errors, spread = study.scaled_errors[:, 0], study.predicted_error[study.plotted[0]] * study.samples**0.5
    x = np.linspace(-1, 1, 200) * max(3.5 * spread, np.abs(errors).max())
    bins = int(np.clip(np.sqrt(len(errors)), 10, 40))
    axes.hist(errors, bins, range=(x[0], x[-1]), density=True, color=BLUE, alpha=0.6, edgecolor="white")
    axes.plot(x, np.exp(-((x / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi)), color=ORANGE)
    axes.set(xlabel=_scaled(study, 0), ylabel="Density")


def _coverage(study: Study, axes: Axes) -> None:
    series = {"Finished": (study.coverage, "o", BLUE), "Plain average": (study.average_coverage, "x", ORANGE)}
    is_many, handles = len(study.names) > _MOST_DOTS, {}
    for name, (coverage, marker, colour) in series.items():
        if coverage is not None:
            shown, style = (np.sort(coverage), "-") if is_many else (coverage, marker)
            (handles[name],) = axes.plot(shown, style, color=colour, markersize=4.5)
    handles["Promised"] = axes.axhline(study.level, color=GREY, linewidth=1)
    axes.axhline(least_by_chance(study), color=RED, linewidth=1, linestyle=":")
    legend(axes, list(handles.values()), handles)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(study.names) <= _MOST_NAMED:
        axes.set_xticks(range(len(study.names)), map(plain, _names(study)), rotation=30, ha="right")
        axes.set_xlim(-0.5, len(study.names) - 0.5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Coordinates, ranked" if is_many else "Coordinate")


def _manifold(distances: Array, axes: Axes) -> None:
    """An iterate that lies on the manifold has no place on a logarithmic axis."""
    is_off = distances[:, 1] > 0
    steps, off = distances[is_off].T
    dots = axes.scatter(steps, off, s=10, color=BLUE, alpha=0.6, linewidths=0)
    ends = np.array([distances[:, 0].max(), distances[:, 0].min()])
    (line,) = axes.plot(ends, ends * np.median(off / steps), color=ORANGE)
    legend(axes, [dots, line], ["Iterates", "Slope 1"])
    axes.set(
        xscale="log",
        yscale="log",
        ylabel="Distance",
        xlabel=f"Step (not shown: the {np.mean(~is_off):.0%} of iterates on the manifold)",
    )
    axes.invert_xaxis()
