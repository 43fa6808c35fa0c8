"""The pages of `equilib check` and `equilib plugins`."""

import inspect
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from equilib.contracts import Count
from equilib.registry import CATEGORIES, Registry
from equilib.report.page import Page, Paragraph, Table, listed

if TYPE_CHECKING:
    from equilib.model import Description
    from equilib.testing.suite import Outcome

_MOST_ROWS = 100
_MOST_COMPONENTS = 20


def game_page(description: "Description", file: Path) -> Page:
    page: Page = [Paragraph(description.title, "title")] if description.title else []
    page.append(Paragraph(f"{file} is valid.", "good"))
    tables = {
        "Player": description.players,
        "Parameter": description.parameters,
        "Noise": description.noise,
        "Formula": description.formulas,
        "Constraint": description.constraints,
        "Output": description.outputs,
    }
    for heading, entries in tables.items():
        if entries:
            rows = [[entry.name, str(entry.shape) if entry.shape else "scalar", entry.detail] for entry in entries]
            page.append(_table([heading, "Shape", ""], rows))
    page += [Paragraph(f"Drawn together: {listed(names)}.") for names in description.drawn_together]
    if len(description.noise) > 1:
        page.append(Paragraph(f"{'Other noise' if description.drawn_together else 'Noise'} entries are independent."))
    affects = [
        [player, listed([f"other members of {name}" if name == player else name for name in others]) or "nobody else"]
        for player, others in description.affects.items()
    ]
    page.append(_table(["Player", "Affects the choice of"], affects))
    if len(components := description.components) == 1:
        return [*page, Paragraph("The game is one connected component.")]
    rows = [[str(k), f"{len(members):,}", listed(members)] for k, members in enumerate(components, 1)]
    page.append(Paragraph(f"The game falls into {len(components):,} independent components."))
    return [*page, _table(["Component", "Size", "Members"], rows, _MOST_COMPONENTS)]


def plugin_page(registry: Registry) -> Page:
    page: Page = []
    for category in CATEGORIES:
        kinds = sorted((kind for kind in registry.kinds if kind.category == category), key=lambda kind: kind.name)
        if rows := [[kind.name, _fields(kind.cls), kind.package, kind.version] for kind in kinds]:
            page.append(Table([category.capitalize(), "Fields", "Package", "Version"], rows, text_columns=4))
    return page


def conformance_page(outcomes: "list[Outcome]") -> Page:
    rows = [[o.kind.name, o.kind.category, ", ".join(o.passed), ", ".join(o.failed)] for o in outcomes]
    page: Page = [Table(["Kind", "", "Passed", "Failed"], rows, text_columns=4)]
    for outcome in outcomes:
        if outcome.skipped:
            page.append(Paragraph(f"{outcome.kind.name} was not checked: {outcome.skipped}"))
        for name, cause in outcome.failed.items():
            page += [Paragraph(f"{outcome.kind.name} fails `{name}`", "bad"), Paragraph(indent(cause, "  "))]
    passed, failed = sum(len(o.passed) for o in outcomes), sum(len(o.failed) for o in outcomes)
    return [*page, Paragraph(f"{passed} passed, {failed} failed.", "good" if passed and not failed else "bad")]


def _fields(cls: type) -> str:
    """Required fields by name, defaults after an equals sign, and other optional fields in brackets."""

    def spelt(field: inspect.Parameter) -> str:
        if field.default is field.empty:
            return field.name
        if isinstance(field.default, int | float | str):
            return f"{field.name} = {str(field.default).lower() if isinstance(field.default, bool) else field.default}"
        return f"[{field.name}]"

    given = (field for field in inspect.signature(cls).parameters.values() if field.annotation not in (Count, "Count"))
    fields = sorted(given, key=lambda field: field.default is not field.empty)
    return ", ".join(map(spelt, fields))


def _table(columns: list[str], rows: list[list[str]], most: int = _MOST_ROWS) -> Table:
    notes = [f"{len(rows) - most:,} more are not shown."] if len(rows) > most else []
    return Table(columns, rows[:most], len(columns), notes)
