"""Shows findings: as tables for the terminal or a notebook, as JSON or CSV, as plots, and as an HTML report."""

from equilib.report.formats import to_csv, to_json
from equilib.report.page import Page, Paragraph, Table, print_page, printable, to_html, to_text
from equilib.report.views import load_result, page_of, rows_of, to_frame

__all__ = [
    "Page",
    "Paragraph",
    "Table",
    "load_result",
    "page_of",
    "print_page",
    "printable",
    "rows_of",
    "to_csv",
    "to_frame",
    "to_html",
    "to_json",
    "to_text",
]
