"""``gpuseg info``."""

import click

from gpuseg.bench.machine import describe_machine


@click.command("info")
@click.option("--check", is_flag=True, help="Also run each method on each device, and compare it with the CPU.")
def command(check: bool) -> None:
    """Show devices and versions, and why a GPU is not usable."""
    facts = describe_machine()
    width = max(map(len, facts))
    for name, value in facts.items():
        click.echo(f"{name:{width}}  {value}")
    if check:
        from gpuseg.bench.check import check_methods

        click.echo()
        failed = 0
        for method, device, passed, detail in check_methods():
            click.echo(f"{f'{method} on {device}':{width}}  {'ok' if passed else 'FAILED'}: {detail}")
            failed += not passed
        if failed:
            raise click.ClickException(f"{failed} of the checks failed")
