"""The `keepwarm` command. Each subcommand imports its work when it runs, so `run` starts fast."""

from typing import Any

import click

from keepwarm._cli.bundles import export, import_
from keepwarm._cli.decompile import decompile
from keepwarm._cli.doctor import doctor
from keepwarm._cli.entries import list_, show
from keepwarm._cli.history import stats, why
from keepwarm._cli.output import failure
from keepwarm._cli.run import run
from keepwarm._cli.shipping import merge
from keepwarm._cli.upkeep import check, clear, trim
from keepwarm._config import configure
from keepwarm._errors import KeepwarmError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeepwarmError as error:
            raise failure(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects.
        except OSError as fault:
            place = f"{fault.filename}: " if fault.filename else ""
            raise failure(f"{place}{fault.strerror or fault}") from None


def _use_store(context: click.Context, option: click.Parameter, folder: str | None) -> None:
    if folder is None:
        return
    if not folder.strip():  # As from an unset shell variable. `clear` must not take the default.
        raise click.BadParameter("it is empty. Leave it out for the default store.")
    configure(dir=folder)


_dir_option = click.option(
    "--dir",
    metavar="FOLDER",
    help="The store, in place of KEEPWARM_DIR.",
    callback=_use_store,
    expose_value=False,
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@_dir_option
@click.version_option(package_name="keepwarm")
def main() -> None:
    """Compile once, compute once, never stale.

    The exit status is 0 for success, 1 for a failure or a fault found, and 2 for wrong usage.
    """


for _command in (run, stats, list_, show, why, clear, trim, check, export, import_, doctor):
    main.add_command(_dir_option(_command))
main.add_command(merge)
main.add_command(decompile)
