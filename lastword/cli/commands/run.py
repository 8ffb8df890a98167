"""`lastword run`."""

import signal
import threading
from typing import Annotated

import typer

from lastword.cli.options import Defines, PipelineFile, StateDir, say, state_path


def run(
    file: PipelineFile,
    defines: Defines = None,
    state_dir: StateDir = None,
    from_beginning: Annotated[bool, typer.Option("--from-beginning", help="Discard the saved position.")] = False,
) -> None:
    """Run the live job on embedded Flink, resuming where it stopped."""
    from lastword.cli.report import StatusLine
    from lastword.engine.live import run_live
    from lastword.engine.runner import load_live_pipeline
    from lastword.engine.settings import defined
    from lastword.engine.state_folder import StateFolder

    pipeline = load_live_pipeline(file)
    state = StateFolder(state_path(file, pipeline.job.name, state_dir))
    if from_beginning:
        with state:
            state.discard()
    stop = threading.Event()

    def ask_to_stop(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        say("Stopping. Another Ctrl-C stops at once, which is safe too.")
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, ask_to_stop)
    run_live(pipeline, state, defined(defines or ()), say, StatusLine(pipeline, pipeline.job.name), stop)


def register(app: typer.Typer) -> None:
    app.command()(run)
