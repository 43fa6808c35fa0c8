"""Numbers as spreadsheets spell them: either decimal mark, digits in groups, and words for a missing value."""

import re
import unicodedata
from collections.abc import Iterable

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_PLAIN = str.maketrans("\u2212'\u2019", "-  ", "$€£¥")
_GROUPING = {".": ",", ",": "."}
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{grouping} ]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?", re.IGNORECASE
    )
    for mark, grouping in _GROUPING.items()
}


def read_number(text: str, mark: str) -> float | None:
    """The number that `text` spells with this decimal mark: NaN if it is blank, and None if it spells none."""
    if _GROUPING[mark] not in text:
        try:  # most cells are plain, and this is many times faster than the pattern
            return float(text.replace(mark, "."))
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN).strip()
    if _PATTERNS[mark].fullmatch(text):
        return float(text.replace(" ", "").replace(_GROUPING[mark], "").replace(mark, "."))
    return float("nan") if text.lower() in _BLANKS else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that is a number with one mark only, as 1,5 is and 1,500 is not."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in _GROUPING if read_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None
