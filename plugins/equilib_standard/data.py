"""Noise that is resampled from the rows of a CSV file."""

from dataclasses import dataclass
from pathlib import Path

import equilib
from equilib import Rows, ScenarioError


@dataclass(frozen=True)
class Data:
    """One row of `file` a draw, or with `block` that many consecutive rows."""

    file: Path
    column: str | None = None
    columns: list[str] | None = None
    block: int | None = None
    exact: bool = False

    def rows(self) -> Rows:
        if (self.column is None) == (not self.columns):
            raise ScenarioError('give either column = "NAME" or columns = ["NAME", ...].', "column")
        if self.block is not None and self.block < 1:
            raise ScenarioError(f"must be at least 1, but is {self.block}.", "block")
        table = equilib.read_columns(self.file, self.columns or [str(self.column)])
        values = table if self.columns else table[:, 0]
        if self.block is not None:
            blocks = len(values) // self.block
            if not blocks:
                raise ScenarioError(f"is {self.block}, but {self.file} has only {len(values)} rows.", "block")
            values = values[: blocks * self.block].reshape(blocks, self.block, *values.shape[1:])
        grouping = "" if self.block in (None, 1) else f" in blocks of {self.block}"
        return Rows(f"{self.file.resolve()}{grouping}", values, self.exact)
