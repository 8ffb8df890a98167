"""The `lastword` command."""

import importlib
import os
import pkgutil
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from lastword.cli import commands
from lastword.cli.options import COULD_NOT_RUN, say
from lastword.cli.signals import interrupt_on_signals
from lastword.errors import CannotRun

app = typer.Typer(
    help="Keep MySQL tables equal to their sources from change topics, in any order and with any repeats.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    importlib.import_module(module.name).register(app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lastword {version('lastword')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> NoReturn:
    interrupt_on_signals()
    status = COULD_NOT_RUN
    try:
        app()
    except SystemExit as ended:
        status = int(ended.code or 0)
    except CannotRun as refusal:
        if os.environ.get("LASTWORD_DEBUG"):
            traceback.print_exc()
        say(f"lastword: {refusal}")
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    # Beam's and Py4J's threads would hold up an ordinary exit for seconds. Our own cleanup is done by now.
    os._exit(status)
