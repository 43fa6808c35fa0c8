"""The page that shows one solve: the verdict first, then the estimates, then what qualifies them."""

from collections.abc import Callable, Sequence

import numpy as np

from equilib.contracts import Array
from equilib.report.digits import rounded, with_error
from equilib.report.figures import Figures, by_coordinate, by_member, estimates, sensitivities
from equilib.report.page import Page, Paragraph, Table, listed
from equilib.result import Result

_VERDICTS = {
    "ok": "Found an equilibrium.",
    "not_converged": "Did not converge: do not rely on these figures.",
    "not_equilibrium": "Not an equilibrium: the point is stationary, but a player gains by moving.",
    "not_isolated": "Found an equilibrium, but others lie arbitrarily near it: these figures are one of many.",
}
_HEADINGS = {"strategy": "Strategy", "payoff": "Payoff", "output": "Output", "shadow_price": "Shadow price"}
_ALL_ROWS = 120  # a table of up to this many rows is printed whole
_FIRST_ROWS = 5  # in a longer one, of each name
_MOST_NAMES = 24
_MOST_COLUMNS = 6


def result_page(result: Result, *, messages: bool = True) -> Page:
    """With `messages=False` the caller shows `result.messages` elsewhere."""
    page: Page = [Paragraph(result.title, "title")] if result.title else []
    page += [verdict(result), Paragraph(f"Method {result.method}, {result.samples:,} samples, seed {result.seed}.")]
    page += [Paragraph(message) for message in result.messages if messages]
    for quantity, figures in estimates(result).items():
        if figures:
            page.append(estimate_table(_HEADINGS[quantity], figures, result.level))
        if quantity == "strategy" and result.active:
            page.append(Paragraph(f"Binding: {listed(result.active)}."))
    for section in (_deviation_gains, _error_parts, _other_equilibria, _sensitivities, _conditions):
        page += section(result)
    return page


def verdict(result: Result) -> Paragraph:
    words = "Interrupted: this is the estimate so far." if result.interrupted else _VERDICTS[result.status]
    if result.status != "ok":
        return Paragraph(f"{words} (status: {result.status})", "bad")
    if len(result.equilibria) > 1:
        words = f"Found {len(result.equilibria):,} equilibria. The error bars are for the first."
    return Paragraph(words, "good")


def estimate_table(heading: str, figures: Sequence[Figures], level: float) -> Table:
    columns = [heading, "Estimate", "Std. error", f"{100 * level:g}% interval"]
    return figure_table(columns, figures, lambda values: with_error(*values))


def figure_table(
    columns: Sequence[str], figures: Sequence[Figures], cells: Callable[[list[float]], list[str]]
) -> Table:
    """A row for each entry. If there are too many: the first few of each name, and a summary of its first column."""
    whole = sum(len(group.values) for group in figures) <= _ALL_ROWS
    shown = figures if whole else figures[:_MOST_NAMES]
    rows, notes = [], []
    for group in shown:
        cut = not whole and len(group.values) > 2 * _FIRST_ROWS
        for name, label, values in group.rows(_FIRST_ROWS if cut else None):
            rows.append([f"{name} ({label})" if label else name, *cells(values)])
        if cut:
            rows.append(["..."] + [""] * (len(columns) - 1))
            first = group.values[:, 0]
            spread = f"from {first.min():.4g} to {first.max():.4g}, mean {first.mean():.4g}"
            notes.append(f"{group.name} has {len(first):,} entries. {columns[1]}: {spread}.")
    if len(shown) < len(figures):
        notes.append(f"{len(figures) - len(shown):,} more names are not shown.")
    return Table(columns, rows, notes=[*notes, "--json gives every row."] if notes else [])


def _significant(digits: int) -> Callable[[list[float]], list[str]]:
    return lambda values: [f"{value + 0.0:.{digits}g}" if np.isfinite(value) else "n/a" for value in values]


def _deviation_gains(result: Result) -> Page:
    if result.status != "not_equilibrium" or not result.deviation_gain:
        return []
    gains = by_member(result, {name: np.asarray(gain)[..., None] for name, gain in result.deviation_gain.items()})
    return [figure_table(["Player", "Gain from moving alone"], gains, _significant(3))]


def _error_parts(result: Result) -> Page:
    parts = {source.capitalize(): errors for source, errors in result.error_parts.items() if np.any(errors)}
    if len(parts) < 2:
        return []
    figures = by_coordinate(result, np.column_stack(list(parts.values())))
    return [figure_table(["Std. error by source", *parts], figures, lambda errors: [rounded(e, e) for e in errors])]


def _other_equilibria(result: Result) -> Page:
    if len(result.equilibria) < 2:
        return []
    named = {f"No. {number}": point for number, point in enumerate(result.equilibria, 1)}
    return _side_by_side(result, "Equilibria", named)


def _sensitivities(result: Result) -> Page:
    return _side_by_side(result, "Derivative in", sensitivities(result)) if result.sensitivities else []


def _side_by_side(result: Result, heading: str, vectors: dict[str, Array]) -> Page:
    """Vectors over the coordinates, as columns, in as many tables as they need."""
    names, page = list(vectors), Page()
    for start in range(0, min(len(names), _MOST_NAMES), _MOST_COLUMNS):
        columns = names[start : start + _MOST_COLUMNS]
        figures = by_coordinate(result, np.column_stack([vectors[name] for name in columns]))
        page.append(figure_table([heading, *columns], figures, _significant(4)))
    if len(names) > _MOST_NAMES:
        page.append(Paragraph(f"--json gives the other {len(names) - _MOST_NAMES:,}."))
    return page


def _conditions(result: Result) -> Page:
    answers = {True: "holds", False: "fails", None: "not checked"}
    rows = [
        [name.replace("_", " "), answers[condition.holds], condition.explanation]
        for name, condition in result.conditions.items()
    ]
    return [Table(["Condition", "", "Meaning"], rows, text_columns=3)] if rows else []
