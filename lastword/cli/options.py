"""Arguments and output that commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

PipelineFile = Annotated[Path, typer.Argument(metavar="FILE", help="The pipeline file.", show_default=False)]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="KEY=VALUE", help="A Flink setting.")]
AsJson = Annotated[bool, typer.Option("--json", help="Report in JSON.")]
StateDir = Annotated[
    Path | None, typer.Option(help="Where checkpoints are kept.", show_default=".lastword/NAME beside FILE")
]

#: Exit statuses besides 0.
DIFFERS = 1
COULD_NOT_RUN = 2


def say(message: str) -> None:
    """Progress goes to standard error, and leaves standard output to the report."""
    print(message, file=sys.stderr, flush=True)


def state_path(file: Path, name: str, chosen: Path | None) -> Path:
    return chosen or file.parent / ".lastword" / name
