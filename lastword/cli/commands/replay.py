"""`lastword replay`."""

import secrets

import typer

from lastword.cli.options import DIFFERS, AsJson, Defines, PipelineFile, say


def replay(file: PipelineFile, defines: Defines = None, as_json: AsJson = False) -> None:
    """Apply everything that the topics or the file hold now, then exit. Safe beside the live job."""
    from lastword.cli.report import StatusLine, print_counts
    from lastword.config import load_pipeline
    from lastword.engine.bounded import run_bounded
    from lastword.engine.settings import defined
    from lastword.target.progress import clear_notice, forget_progress, read_progress
    from lastword.target.session import Session

    pipeline = load_pipeline(file)
    job = f"{pipeline.job.name}/replay-{secrets.token_hex(4)}"
    run_bounded(pipeline, job, defined(defines or ()), say, StatusLine(pipeline, job))
    with Session(pipeline.sink) as session:
        by_table = read_progress(session, job)
        forget_progress(session, job)
        for table in by_table:
            clear_notice(session, pipeline.job.name, table)
        session.commit()
    print_counts(by_table, as_json)
    if any(counts.dead_letters for counts in by_table.values()):
        raise typer.Exit(DIFFERS)


def register(app: typer.Typer) -> None:
    app.command()(replay)
