"""Finds what is wrong with the servers, the topics or the tables in a moment, before Flink starts."""

from contextlib import closing, suppress
from dataclasses import dataclass, field

from lastword.config import Destination, Pipeline
from lastword.errors import BadRecord
from lastword.formats.decoder import Decoder
from lastword.formats.registry import formats_of
from lastword.job.schema_cut import SchemaCut
from lastword.model.change import Change
from lastword.source import open_source
from lastword.source.files import Chunk, RecordFile
from lastword.target import bookkeeping
from lastword.target.session import Session
from lastword.target.tables import Tables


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
        bookkeeping.install(session)
        tables = Tables(session, pipeline)
        for destination, changes in decoded.changes.items():
            if destination.route.mode == "rows":
                _check_table(tables, destination, changes)
        if any(route.mode == "events" for route in pipeline.routes):
            from lastword.events.preflight import check_event_routes

            check_event_routes(pipeline, session)
        survey = Survey(SchemaCut(samples, decoder.router))
        if isinstance(source, RecordFile):
            survey.file_index = source.index
        else:
            survey.topics = {topic: source.describe(topic)[1] for topic in source.topics()}  # type: ignore[attr-defined]
    return survey


def _check_table(tables: Tables, destination: Destination, changes: list[Change]) -> None:
    if row := next((change for change in reversed(changes) if change.row), None):
        with suppress(BadRecord):
            tables.check(destination, row)
