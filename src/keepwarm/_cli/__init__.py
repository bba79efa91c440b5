"""The `keepwarm` command. Each subcommand has a module, which imports its work when it runs."""

import click

from keepwarm._cli.decompile import decompile
from keepwarm._cli.run import run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="keepwarm")
def main() -> None:
    """Compile once, compute once, never stale."""


main.add_command(decompile)
main.add_command(run)
