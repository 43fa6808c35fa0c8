"""`equilib solve`"""

from pathlib import Path
from typing import Any

import click

import equilib
from equilib.cli import NOT_OK
from equilib.cli.flags import output_flags, scenario_flags, solver_flags


@click.command("solve")
@scenario_flags
@solver_flags
@output_flags
def command(
    scenario: Path,
    changes: dict[str, Any],
    plugins: tuple[Path, ...],
    as_json: bool,
    as_csv: bool,
    output: Path | None,
    **options: Any,
) -> None:
    """Find a scenario's equilibrium, with error bars."""
    from equilib import report
    from equilib.cli.output import Destination, computing, tell

    destination = Destination.chosen(as_json, as_csv, output, scenario)
    game = equilib.load(scenario, plugins=plugins, set=changes)
    with computing() as progress:
        result = equilib.solve(game, progress=progress, **options)
    if destination.format == "json":
        destination.write(report.to_json(result.to_dict()))
    elif destination.format == "csv":
        destination.write(report.to_csv(report.COLUMNS, report.tidy_rows(result)))
    else:
        destination.write(report.result_page(result, messages=destination.path is not None))
    tell(result.messages)
    if result.status != "ok":
        raise SystemExit(NOT_OK)
