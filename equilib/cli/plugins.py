"""`equilib plugins`"""

from pathlib import Path

import click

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
