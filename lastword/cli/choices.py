"""Arguments that the commands for backfill and operations share."""

from typing import Annotated

import typer

TableNames = Annotated[
    list[str] | None, typer.Option("--table", metavar="NAME", help="Only this table of the sink. May be repeated.")
]
OnCluster = Annotated[
    str | None, typer.Option("--jobmanager", metavar="HOST:PORT", help="Run on this cluster, not embedded.")
]
