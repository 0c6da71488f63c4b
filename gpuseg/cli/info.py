"""``gpuseg info``."""

import click

from gpuseg.bench.machine import describe_machine


@click.command("info")
def command() -> None:
    """Show devices and versions, and why a GPU is not usable."""
    facts = describe_machine()
    width = max(map(len, facts))
    for name, value in facts.items():
        click.echo(f"{name:{width}}  {value}")
