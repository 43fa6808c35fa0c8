"""Shows a comparison: each difference, beside the two figures that it is the difference of."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from equilib.report import solution
from equilib.report.digits import rounded, with_error
from equilib.report.figures import Figures, binding, estimates, without_repeats
from equilib.report.formats import Row, Sheet
from equilib.report.page import Page, Paragraph, listed
from equilib.report.tables import figure_table, heading, interval_heading
from equilib.studies.findings import Comparison

_COLUMNS = ("quantity", "name", "label", "difference", "standard_error", "low", "high", "base", "changed", "status")


def summary(comparison: Comparison) -> Page:
    if comparison.status == "ok":
        low, high = comparison.difference.interval.T
        counts = {"up": np.sum(low > 0), "down": np.sum(high < 0), "with no clear change": np.sum(low * high <= 0)}
        moves = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        verdict = Paragraph("Both games have an equilibrium." + f" Strategies: {moves}." * bool(moves), "good")
    else:
        verdict = Paragraph(f"A solve failed: do not rely on these differences. (status: {comparison.status})", "bad")
    how = f"Changed minus base, on shared draws. The change: {comparison.change}."
    return [verdict, Paragraph(how), Paragraph(solution.settings(comparison.base))]


def details(comparison: Comparison) -> Page:
    def cells(values: list[float]) -> list[str]:
        difference, error, low, high, base, base_error, changed, changed_error = values
        return [*with_error(difference, error, low, high), rounded(base, base_error), rounded(changed, changed_error)]

    columns = ["Difference", "Std. error", interval_heading(comparison.level), "Base", "Changed"]
    tables, repeats = without_repeats(_beside_both(comparison))
    page: Page = [
        figure_table([heading(quantity), *columns], figures, cells) for quantity, figures in tables.items() if figures
    ]
    before, after = binding(comparison.base), binding(comparison.changed)
    kinds = {
        "Binding in both": [before[name] for name in before if name in after],
        "No longer binding": [before[name] for name in before if name not in after],
        "Newly binding": [after[name] for name in after if name not in before],
    }
    return [*page, *map(Paragraph, repeats + [f"{words}: {listed(names)}." for words, names in kinds.items() if names])]


def sheet(comparison: Comparison) -> Sheet:
    def rows() -> Iterator[Row]:
        for quantity, figures in _beside_both(comparison).items():
            for group in figures:
                for name, label, (*difference, base, _, changed, _) in group.rows():
                    yield quantity, name, label, *difference, base, changed, comparison.status

    return Sheet(_COLUMNS, rows())


def _beside_both(comparison: Comparison) -> dict[str, list[Figures]]:
    """The differences' columns, followed by the estimate and standard error in each game."""
    sides = [
        {(quantity, group.name): group for quantity, figures in estimates(result).items() for group in figures}
        for result in (comparison.base, comparison.changed)
    ]

    def widened(quantity: str, group: Figures) -> Figures:
        wholes = (side[quantity, group.name] for side in sides)
        common = (whole.values.reshape(*whole.shape, -1)[*map(slice, group.shape), :2] for whole in wholes)
        return replace(group, values=np.hstack([group.values, *(part.reshape(-1, 2) for part in common)]))

    return {quantity: [widened(quantity, g) for g in figures] for quantity, figures in estimates(comparison).items()}
