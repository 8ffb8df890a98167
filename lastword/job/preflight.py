"""Finds what is wrong with the servers, the topics or the tables in a moment, before Flink starts."""

from contextlib import closing
from dataclasses import dataclass, field

from lastword.config import Pipeline
from lastword.formats.decoder import Decoder
from lastword.formats.registry import formats_of
from lastword.job.schema_cut import SchemaCut
from lastword.source import open_source
from lastword.source.files import Chunk, RecordFile
from lastword.target import bookkeeping
from lastword.target.rehearsal import Rehearsal
from lastword.target.session import Session


@dataclass
class Survey:
    cut: SchemaCut
    #: Kafka's topics, with their identities.
    topics: dict[str, str] = field(default_factory=dict)
    file_index: tuple[list[Chunk], str] | None = None


def preflight(pipeline: Pipeline) -> Survey:
    """Raises CannotRun. Writes nothing but the `_lastword_*` tables."""
    formats_of(pipeline)
    with Session(pipeline.sink) as session, closing(open_source(pipeline)) as source:
        samples = source.samples()
        decoder = Decoder(pipeline, source.describe, tolerant=True)
        decoded = decoder.decode(samples)
        rehearsal = Rehearsal(session, pipeline)
        for destination, changes in decoded.changes.items():
            if destination.route.mode == "rows":
                list(rehearsal.bindings(destination, changes))
        if pipeline.sink.schema_changes == "refuse":
            # All that is known to be needed, so that the DBA is asked once.
            bookkeeping.run_ddl(session, rehearsal.statements)
        bookkeeping.install(session)
        check_events(pipeline, session)
        survey = Survey(SchemaCut(samples, decoder.router))
        if isinstance(source, RecordFile):
            survey.file_index = source.index
        else:
            survey.topics = {topic: source.describe(topic)[1] for topic in source.topics()}  # type: ignore[attr-defined]
    return survey


def check_events(pipeline: Pipeline, session: Session) -> None:
    if any(route.mode == "events" for route in pipeline.routes):
        from lastword.events.preflight import check_event_routes

        check_event_routes(pipeline, session)
