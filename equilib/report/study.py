"""Shows a study: whether the intervals hold, and how near the error is to its lower bound."""

from collections.abc import Iterator
from math import isfinite, nan

import numpy as np

from equilib.report.digits import percent, rounded, significant
from equilib.report.figures import QUANTITY_NAMES, Figures, binding, by_coordinate, by_name
from equilib.report.formats import Row, Sheet
from equilib.report.page import Page, Paragraph, Table, listed
from equilib.report.tables import figure_table, heading
from equilib.studies.findings import Study

_FIGURES = ("coverage", "reference", "bias", "empirical_error", "predicted_error", "average_coverage")
_FALSE_ALARMS = 0.01
_MOST_IN_A_MATRIX = 5


def summary(study: Study) -> Page:
    how = Paragraph(
        f"{study.runs:,} runs of {study.samples:,} samples, seed {study.seed}, "
        f"against a reference of {study.reference.samples:,} samples."
    )
    if study.status != "ok":
        return [Paragraph(f"The study failed or is incomplete. (status: {study.status})", "bad"), how]
    intervals = f"The {100 * study.level:g}% intervals"
    least_allowed = least_by_chance(study)
    coverages = {
        name if quantity == "strategy" else f"{name} ({heading(quantity).lower()})": values[0]
        for quantity, figures in _figures(study).items()
        for group in figures
        for name, _, values in group.rows()
        if isfinite(values[0])
    }
    if short := [name for name, coverage in coverages.items() if coverage < least_allowed]:
        return [Paragraph(f"{intervals} miss more often than chance explains, for {listed(short)}.", "bad"), how]
    least, most = percent(min(coverages.values())), percent(max(coverages.values()))
    span = least if least == most else f"{least} to {most}"
    words = f"{intervals} held the reference in {span} of the runs: no sign that they are too narrow."
    return [Paragraph(words, "good"), how]


def least_by_chance(study: Study) -> float:
    """With valid intervals, one study in a hundred has a figure whose coverage is below this."""
    from scipy.special import bdtr

    chances = bdtr(np.arange(study.runs + 1), study.runs, study.level)
    count = sum(len(group.values) for figures in _figures(study).values() for group in figures)
    return int(np.searchsorted(chances, _FALSE_ALARMS / count)) / study.runs


def details(study: Study) -> Page:
    if not study.runs:
        return []

    def cells(values: list[float]) -> list[str]:
        coverage, reference, bias, empirical, predicted, _ = values
        if (error := max(empirical, predicted)) <= _rounding(study):
            return [percent(coverage), rounded(reference * (abs(reference) > _rounding(study))), "0", "0", "0"]
        return [percent(coverage), *(rounded(value, error) for value in (reference, bias, empirical, predicted))]

    figures = _figures(study)
    columns = ["Strategy", "Coverage", "Reference", "Bias", "Spread", "Predicted spread"]
    page: Page = [figure_table(columns, figures.pop("strategy"), cells), _efficiency(study), *_covariances(study)]
    for quantity, groups in figures.items():
        if groups:
            page.append(figure_table([heading(quantity), "Coverage"], groups, lambda values: [percent(values[0])]))
    if study.reference.active:
        page.append(Paragraph(f"Binding: {listed(binding(study.reference).values())}."))
    return page


def _rounding(study: Study) -> float:
    return 1e-13 * float(np.abs(study.reference.equilibrium).max())


def _efficiency(study: Study) -> Table:
    estimates = {"Finished": (study.efficiency, study.coverage)}
    if study.average_coverage is not None:
        estimates["Plain average"] = (study.average_efficiency, study.average_coverage)
    rows = [
        [name, f"{ratio:.2f}" if isfinite(ratio) else "n/a", percent(coverage.mean()), percent(coverage.min())]
        for name, (ratio, coverage) in estimates.items()
    ]
    note = "Efficiency is the mean squared error over the local minimax bound: 1 is the best possible."
    return Table(["Estimate", "Efficiency", "Mean coverage", "Least coverage"], rows, notes=[note])


def _covariances(study: Study) -> Page:
    empirical, predicted = study.empirical_covariance, study.predicted_covariance
    varying = np.flatnonzero(study.empirical_error > _rounding(study)).tolist()
    shown = varying if len(varying) <= _MOST_IN_A_MATRIX else study.plotted
    if empirical is None or predicted is None or not shown:
        return []
    rows = [
        [study.names[j], *(f"{significant(empirical[j, k], 3)} ({significant(predicted[j, k], 3)})" for k in shown)]
        for j in shown
    ]
    note = "Per sample: over the runs, and in brackets as predicted."
    return [Table(["Covariance", *(study.names[k] for k in shown)], rows, notes=[note])]


def sheet(study: Study) -> Sheet:
    def rows() -> Iterator[Row]:
        for quantity, figures in _figures(study).items():
            for group in figures:
                for name, label, values in group.rows():
                    padding = [nan] * (len(_FIGURES) - len(values))
                    yield quantity, name, label, *values, *padding, *efficiencies, study.status

    efficiencies = (study.efficiency, study.average_efficiency)
    return Sheet(("quantity", "name", "label", *_FIGURES, "efficiency", "average_efficiency", "status"), rows())


def _figures(study: Study) -> dict[str, list[Figures]]:
    """The columns are `_FIGURES` for the strategies, and the first two of them for the rest."""
    reference = study.reference
    average = np.full(len(study.names), nan) if study.average_coverage is None else study.average_coverage
    columns = [study.coverage, reference.equilibrium, study.bias, study.empirical_error, study.predicted_error, average]
    figures = {"strategy": by_coordinate(reference, np.column_stack(columns))}
    for table, named in study.quantity_coverage.items():
        pairs = {name: np.stack([c, getattr(reference, table)[name].estimate], axis=-1) for name, c in named.items()}
        figures[QUANTITY_NAMES[table]] = by_name(reference, table, pairs)
    return figures
