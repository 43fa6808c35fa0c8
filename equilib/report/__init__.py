"""Shows results: as a page of tables for the terminal or a notebook, and as JSON or CSV."""

from equilib.report.formats import COLUMNS, load_result, tidy_rows, to_csv, to_frame, to_json
from equilib.report.page import Page, Paragraph, Table, print_page, printable, to_html, to_text
from equilib.report.solution import result_page

__all__ = [
    "COLUMNS",
    "Page",
    "Paragraph",
    "Table",
    "load_result",
    "print_page",
    "printable",
    "result_page",
    "tidy_rows",
    "to_csv",
    "to_frame",
    "to_html",
    "to_json",
    "to_text",
]
