"""`equilib check`"""

from pathlib import Path
from typing import Any

import click

import equilib
from equilib.cli.flags import scenario_flags


@click.command("check")
@scenario_flags
def command(scenario: Path, changes: dict[str, Any], plugins: tuple[Path, ...]) -> None:
    """Validate a scenario and describe it.

    Prints every shape, what is drawn together, and who affects whom.
    """
    from equilib.cli.output import tell
    from equilib.model import describe
    from equilib.report import print_page
    from equilib.report.descriptions import game_page

    description = describe(equilib.load(scenario, plugins=plugins, set=changes))
    print_page(game_page(description, scenario))
    tell(description.messages)
