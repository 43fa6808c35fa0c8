"""`equilib new`"""

import shlex
from pathlib import Path

import click

from equilib.cli.examples import DEFAULT_EXAMPLE, examples, write_example


@click.command("new", epilog=f"Examples: {', '.join(examples())}.")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--example", default=DEFAULT_EXAMPLE, show_default=True, metavar="NAME", help="The example to copy.")
def command(path: Path, example: str) -> None:
    """Write a scenario to start from.

    Any data files that it needs go beside it. No file is ever overwritten.
    """
    written = write_example(example, path)
    click.echo(f"Wrote {', '.join(map(str, written))}. Next: equilib solve {shlex.quote(str(path))}")
