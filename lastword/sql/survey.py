"""Looks at a converged source's topic or file before its job starts."""

from contextlib import closing
from dataclasses import dataclass

import msgspec

from lastword.config import FileSource, KafkaSource, Pipeline, Router, Sink
from lastword.config.pipeline import Job
from lastword.errors import CannotRun
from lastword.formats.decoder import Decoder
from lastword.formats.registry import formats_of
from lastword.job.preflight import Survey, survey_of
from lastword.job.schema_cut import SchemaCut
from lastword.model.layout import Layout
from lastword.source import open_source
from lastword.source.files import RecordFile
from lastword.sql.spec import TopicInFile
from lastword.sql.tables import SourceTable

#: A pipeline must have a sink, and a session connects only when it is used.
NO_SINK = Sink(type="mysql", hostname="none.invalid", username="none", database="none")


@dataclass(frozen=True)
class Surveyed:
    table: SourceTable
    topic: str
    pipeline: Pipeline
    survey: Survey
    #: Of the sampled rows.
    layouts: list[Layout]


def survey_source(table: SourceTable, name: str, connect: bool) -> Surveyed:
    """Without `connect`, no server or file is asked, and the result serves only to plan."""
    job = Job(name=name, max_failure_percent=table.max_failure_percent)
    pipeline = Pipeline(job=job, source=table.source, sink=NO_SINK, routes=[table.route])
    formats_of(pipeline)
    if not connect:
        topic = table.topic or table.name
        return Surveyed(table, topic, pipeline, Survey(SchemaCut((), Router(pipeline)), {topic: ""}, ([], "")), [])
    with closing(open_source(pipeline)) as source:
        samples = source.samples()
        if isinstance(source, RecordFile):
            assert isinstance(table.source, FileSource)
            topic = _topic_in(source, table)
            pipeline.source = TopicInFile(only=topic, **msgspec.structs.asdict(table.source))
        else:
            assert isinstance(table.source, KafkaSource)
            (topic,) = table.source.topics
        decoder = Decoder(pipeline, source.describe, tolerant=True)
        changes = [change for of_topic in decoder.decode(samples).changes.values() for change in of_topic]
        survey = survey_of(source, samples, decoder.router)
    layouts = list(dict.fromkeys(change.layout for change in changes if change.row and change.layout))
    return Surveyed(table, topic, pipeline, survey, layouts)


def _topic_in(file: RecordFile, table: SourceTable) -> str:
    topics = set()
    for record in file.since(0):
        if record.topic == table.topic:
            return record.topic
        topics.add(record.topic)
    if not topics or (len(topics) == 1 and not table.topic):
        return topics.pop() if topics else table.topic or table.name
    raise CannotRun(
        f"the file of table {table.name} holds the topics {', '.join(sorted(topics)[:20])}. Name one with 'topic'."
    )


def unknown_columns(surveyed: Surveyed) -> list[str]:
    """Declared, and in no sampled schema: misspelt, or yet to be added."""
    sent = {field.field for layout in surveyed.layouts for field in layout.fields or ()}
    return [
        column.name for column in surveyed.table.columns if sent and not column.metadata and column.name not in sent
    ]
