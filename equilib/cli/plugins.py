"""`equilib plugins`"""

import shlex
from pathlib import Path

import click

from equilib.cli import NOT_OK
from equilib.cli.flags import plugin_flag


@click.group("plugins")
def command() -> None:
    """Work with the plugins that supply losses, sets, noise and games."""


@command.command("list")
@plugin_flag
def list_kinds(plugins: tuple[Path, ...]) -> None:
    """Show each kind with its fields, package and version."""
    from equilib.cli.output import tell
    from equilib.registry import load_registry
    from equilib.report import print_page
    from equilib.report.descriptions import plugin_page

    registry = load_registry(plugins)
    print_page(plugin_page(registry))
    tell(f"The plugin '{name}' failed to load: {cause}" for name, cause in registry.broken.items())


@command.command("new")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def new(folder: Path) -> None:
    """Write an installable package with a loss, a set, tests and a scenario."""
    from equilib.templates import write_plugin

    click.echo("\n".join(f"Wrote {path}" for path in write_plugin(folder)))
    # pip would look a bare name up on PyPI.
    place = shlex.quote(str(folder.absolute()))
    scenario = shlex.quote(str(folder / "scenario.toml"))
    click.echo(f"\nNext:\n  equilib plugins check {place}\n  pip install -e {place}\n  equilib solve {scenario}")


@command.command("check")
@click.argument("path", metavar="DIR_OR_FILE", type=click.Path(path_type=Path))
@click.pass_context
def check(ctx: click.Context, path: Path) -> None:
    """Run the conformance checks on a plugin, installed or not.

    Exit status: 0 if no check fails, 2 if the plugin does not load, 3 if a check fails or none could run.
    """
    from equilib.report import print_page
    from equilib.report.descriptions import conformance_page
    from equilib.testing.suite import checks, outcomes

    found = outcomes(checks(path))
    print_page(conformance_page(found))
    if any(outcome.failed for outcome in found) or not any(outcome.passed for outcome in found):
        ctx.exit(NOT_OK)
