"""Charts of a sweep: curves with bands, and for two parameters maps."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from equilib.contracts import Array
from equilib.report.charts.drawing import BLUE, COLOURS, MOST_CHARTS, RED, Chart, legend, panels, plain
from equilib.report.figures import captions
from equilib.report.sweep import series
from equilib.studies.findings import Sweep

_MOST_FAINT = 40
_MOST_LEVELS = 5  # of the second parameter, to draw a curve for each


def charts(sweep: Sweep) -> Iterator[Chart]:
    is_bad = np.array(sweep.statuses) != "ok"
    crosses = " A red cross marks a point that is not ok." * bool(is_bad.any())
    bands = f"Bands are {100 * next(filter(None, sweep.results)).level:g}% intervals, and may be too narrow to see."
    figures = series(sweep)
    if len(sweep.parameters) == 1:
        for title, groups in panels(figures, join_strategies=True)[:MOST_CHARTS]:
            values = np.vstack([group.values for group in groups]).reshape(-1, len(is_bad), 4)
            names = captions(groups)
            some = f" These are {_MOST_FAINT} of {len(names):,} entries." * (len(names) > _MOST_FAINT)
            yield Chart(title, bands + some + crosses, partial(_curves, sweep, sweep.values, values, names, is_bad))
        return
    single: list[tuple[str, Array]] = []
    for title, groups in panels(figures, join_strategies=False):
        for group in groups:
            if len(group.values) <= 2:
                titles = [f"{title}: {name}" for name in captions([group])] if groups[1:] or group.shape else [title]
                single += zip(titles, group.values, strict=True)
            else:  # a mean has no interval without the covariance
                mean = np.ma.masked_invalid(group.values).mean(axis=0).filled(np.nan).reshape(-1, 4)
                single.append((f"Mean of {title}", mean * [1, np.nan, np.nan, np.nan]))
    grid, is_bad = sweep.values.reshape(*sweep.shape, 2), is_bad.reshape(sweep.shape)
    for title, values in single[:MOST_CHARTS]:
        values = values.reshape(*sweep.shape, 4).swapaxes(0, 1)
        if sweep.shape[1] <= _MOST_LEVELS:
            names = [f"{level:.6g}" for level in grid[0, :, 1]]
            caption = bands if np.isfinite(values[..., 2]).any() else "Over the entries of the group."
            yield Chart(title, caption + crosses, partial(_curves, sweep, grid[:, 0, 0], values, names, is_bad.T))
        else:
            yield Chart(
                title, "The table gives the errors." + crosses, partial(_map, sweep, grid, values[..., 0].T, is_bad)
            )


def _curves(sweep: Sweep, x: Array, values: Array, names: list[str], is_bad: Array, axes: Axes) -> None:
    """`values` has the axes curve, point and column."""
    order, is_few = np.argsort(x), len(values) <= len(COLOURS)
    values = np.where(is_bad[..., None], np.nan, values)
    if len(values) > _MOST_FAINT:
        ranked = np.argsort(np.nansum(values[..., 0], axis=1))
        values = values[ranked[np.linspace(0, len(values) - 1, _MOST_FAINT).astype(int)]]
    lines = []
    for k, curve in enumerate(values[:, order]):
        colour, size = (COLOURS[k], 3) if is_few else (BLUE, 1)
        lines += axes.plot(x[order], curve[:, 0], "o-", color=colour, markersize=size, linewidth=size / 2)
        axes.fill_between(x[order], curve[:, 2], curve[:, 3], color=colour, alpha=0.18, linewidth=0)
    if len(bad := x[is_bad.reshape(-1, len(x)).any(axis=0)]):
        axes.plot(bad, 0 * bad, "x", color=RED, transform=axes.get_xaxis_transform(), clip_on=False, zorder=3)
    if is_few and len(lines) > 1:
        legend(axes, lines, names, *sweep.parameters[1:])
    axes.set_xlabel(plain(sweep.parameters[0]))


def _map(sweep: Sweep, grid: Array, values: Array, is_bad: Array, axes: Axes) -> None:
    order = np.ix_(np.argsort(grid[:, 0, 0]), np.argsort(grid[0, :, 1]))
    x, y = grid[order].transpose(2, 0, 1)
    mesh = axes.pcolormesh(x, y, np.where(is_bad, np.nan, values)[order], shading="nearest", rasterized=True)
    axes.plot(*grid[is_bad.nonzero()].T, "x", color=RED)
    axes.figure.colorbar(mesh)
    axes.grid(False)
    axes.set(xlabel=plain(sweep.parameters[0]), ylabel=plain(sweep.parameters[1]))
