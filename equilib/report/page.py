"""A page is paragraphs and tables of plain text. Only this module knows Rich or HTML, so only it need escape text."""

import html
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rich.console import Console

Tone = Literal["plain", "title", "good", "bad"]

_TERMINAL_STYLES = {"plain": "", "title": "bold", "good": "bold green", "bad": "bold red"}
_HTML_STYLES = {"plain": "", "title": "font-weight:bold", "good": "color:#1a7f37", "bad": "color:#cf222e"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_FILE_WIDTH = 160
_HTML_WIDTH = 130
_GAP = 3  # between columns
_WRAPPED_HEADING = 24  # a longer one wraps
_MOST_LISTED = 20


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]  # the first one's heading serves as the title
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # how many columns hold words; the rest hold numbers, and are aligned right
    notes: Sequence[str] = ()

    def side(self, column: int) -> Literal["left", "right"]:
        return "left" if column < self.text_columns else "right"

    def width(self, column: int) -> int:
        """What a column needs if only its heading may wrap."""
        heading = self.columns[column]
        cells = [heading[:_WRAPPED_HEADING], *heading.split(), *(row[column] for row in self.rows)]
        return max(map(len, cells))

    def fitted(self, width: int) -> list["Table"]:
        """As few tables as fit the width with no number broken. Each repeats the columns of words, which may wrap."""
        words, numbers = range(self.text_columns), range(self.text_columns, len(self.columns))
        needs = [self.width(column) + _GAP for column in range(len(self.columns))]
        room = width + _GAP - sum(min(needs[column], width // 3) for column in words)
        parts = [numbers]
        for count in range(2, len(numbers) + 1):
            if all(sum(needs[column] for column in part) <= room for part in parts):
                break
            size = -(-len(numbers) // count)
            parts = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        tables = []
        for part in parts:
            columns, *rows = ([row[column] for column in (*words, *part)] for row in (self.columns, *self.rows))
            tables.append(replace(self, columns=columns, rows=rows, notes=self.notes if part == parts[-1] else ()))
        return tables


Page = list[Paragraph | Table]


def listed(names: Collection[str]) -> str:
    """The names with commas between them, or the first few and a count of the rest."""
    rest = len(names) - _MOST_LISTED
    return ", ".join(list(names)[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """The text without the characters that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def print_page(page: Page) -> None:
    """Write the page to standard output, in colour if that is a terminal."""
    from rich.console import Console

    console = Console()
    if console.is_terminal:
        _render(page, console)
    else:
        print(to_text(page))


def to_text(page: Page) -> str:
    from rich.console import Console

    stream = io.StringIO()
    _render(page, Console(file=stream, width=_FILE_WIDTH, force_terminal=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def _fitted(page: Page, width: int) -> Page:
    return [part for block in page for part in (block.fitted(width) if isinstance(block, Table) else [block])]


def _render(page: Page, console: "Console") -> None:
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    after_table = False
    for position, block in enumerate(_fitted(page, console.width)):
        if after_table or (position and (isinstance(block, Table) or block.tone == "title")):
            console.print()
        after_table = isinstance(block, Table)
        if isinstance(block, Paragraph):
            console.print(Text(printable(block.text), _TERMINAL_STYLES[block.tone]), soft_wrap=True)
            continue
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column, heading in enumerate(block.columns):
            width = block.width(column) if block.side(column) == "right" else None
            table.add_column(Text(printable(heading)), justify=block.side(column), overflow="fold", width=width)
        for row in block.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(table)
        for note in block.notes:
            console.print(Text(printable(note), "dim"), soft_wrap=True)


def to_html(page: Page) -> str:
    """A fragment that needs no style sheet."""
    blocks = _fitted(page, _HTML_WIDTH)
    return "\n".join(_html_table(block) if isinstance(block, Table) else _html_paragraph(block) for block in blocks)


def _html_paragraph(paragraph: Paragraph) -> str:
    return f'<p class="{paragraph.tone}" style="{_HTML_STYLES[paragraph.tone]}">{html.escape(paragraph.text)}</p>'


def _html_table(table: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        parts = (f'<{tag} style="text-align:{table.side(k)}">{html.escape(c)}</{tag}>' for k, c in enumerate(cells))
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(row("td", cells) for cells in table.rows)
    notes = "".join(f'<p class="note">{html.escape(note)}</p>' for note in table.notes)
    return f"<table><thead>{row('th', table.columns)}</thead><tbody>\n{body}\n</tbody></table>{notes}"
