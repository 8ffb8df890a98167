"""The job's first half: from Kafka or a file to a stream of (lane, pack)."""

from typing import Any

from pyflink.datastream import DataStream
from pyflink.datastream.connectors.kafka import KafkaOffsetResetStrategy, KafkaOffsetsInitializer, KafkaTopicPartition
from pyflink.table import DataTypes, StreamTableEnvironment
from pyflink.table.udf import udf, udtf
from pyflink.util.java_utils import get_field, get_field_value

from lastword.config import KafkaSource
from lastword.formats.registry import formats_of
from lastword.job.decode import DecodeFile, DecodeRecords
from lastword.job.preflight import Survey
from lastword.job.spec import JobSpec
from lastword.job.streams import NEVER, PACKS, create_table, packs_stream, steps_of, unnested
from lastword.source import Spans
from lastword.source.kafka import consumer_group
from lastword.source.kafka_settings import flink_properties

_MORE_COLUMNS = ", headers MAP<STRING, BYTES> METADATA, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'"
# Flink SQL has no function for it, and counts a difference in 32 bits, which seconds would outgrow in 2038.
_MILLISECONDS = (
    "COALESCE(CAST(TIMESTAMPDIFF(MINUTE, TO_TIMESTAMP_LTZ(0, 3), ts) AS BIGINT) * 60000"
    " + EXTRACT(SECOND FROM ts) * 1000 + MOD(EXTRACT(MILLISECOND FROM ts), 1000), 0)"
)


def read_packs(tables: StreamTableEnvironment, spec: JobSpec, survey: Survey, lane_keys: list[int]) -> DataStream:
    source = spec.pipeline.source
    if not isinstance(source, KafkaSource):
        assert survey.file_index is not None
        last = max(len(survey.file_index[0]) - 1, 1)
        numbers = {"fields.n.kind": "sequence", "fields.n.start": "0", "fields.n.end": str(last)}
        create_table(tables, "chunks", "n INT", {"connector": "datagen", "rows-per-second": str(NEVER), **numbers})
        reader = udtf(DecodeFile(spec, survey.file_index, lane_keys), result_types=[DataTypes.INT(), DataTypes.BYTES()])
        tables.create_temporary_function("read_chunk", reader)
        query = "SELECT lane, pack FROM chunks, LATERAL TABLE(read_chunk(n)) AS packs(lane, pack)"
        packs = packs_stream(tables, query)
        if any(route.mode == "events" for route in spec.pipeline.routes):
            # Events keep their order only if one worker reads all the chunks.
            for step in steps_of(packs):
                step.setParallelism(1)
        return packs

    with_headers = any(format_class.needs_headers for format_class in formats_of(spec.pipeline))
    columns = "k BYTES, v BYTES, topic STRING METADATA, `partition` INT METADATA, `offset` BIGINT METADATA"
    create_table(tables, "records", columns + _MORE_COLUMNS * with_headers, _kafka(spec, survey))
    decoder = udf(DecodeRecords(spec, survey.cut), result_type=PACKS, func_type="pandas")
    tables.create_temporary_function("decode_records", decoder)
    # An Arrow function cannot take a map.
    arguments = f"topic, `partition`, `offset`, k, {survey.cut.sql('topic', 'v')}"
    arguments += f", MAP_KEYS(headers), MAP_VALUES(headers), {_MILLISECONDS}" * with_headers
    packs = unnested(tables, f"SELECT decode_records({arguments}) AS packs FROM records", lane_keys)
    (reader,) = (step for step in steps_of(packs) if step.getClass().getSimpleName() == "SourceTransformation")
    reader.setUid("lastword-source")
    # The connector forces `earliest` on us, which would skip expired offsets without a word.
    get_field_value(reader.getSource(), "props").setProperty("auto.offset.reset", "none")
    if spec.spans is not None:
        _confine(reader.getSource(), spec.spans)
    return packs


def _confine(source: Any, spans: Spans) -> None:
    """The Table connector takes offsets for a single topic only, and the source under it for any number."""
    for side, name in enumerate(("startingOffsetsInitializer", "stoppingOffsetsInitializer")):
        offsets = {KafkaTopicPartition(*partition): span[side] for partition, span in spans.items()}
        # The strategy serves a partition that was added just now: it starts and stops at its beginning.
        initializer = KafkaOffsetsInitializer.offsets(offsets, KafkaOffsetResetStrategy.EARLIEST)
        get_field(source.getClass(), name).set(source, initializer._j_initializer)


def _kafka(spec: JobSpec, survey: Survey) -> dict[str, str]:
    source = spec.pipeline.source
    assert isinstance(source, KafkaSource)
    properties = {"group.id": consumer_group(spec.pipeline.job.name), **flink_properties(source)}
    options = {"connector": "kafka", "scan.startup.mode": "earliest-offset"}
    options |= {"key.format": "raw", "key.fields": "k", "value.format": "raw", "value.fields-include": "EXCEPT_KEY"}
    if spec.bounded:
        options |= {"topic": ";".join(survey.topics), "scan.bounded.mode": "latest-offset"}
        # The group's offsets are the live job's.
        properties |= {"commit.offsets.on.checkpoint": "false", "enable.auto.commit": "false"}
    else:
        options |= (
            {"topic-pattern": source.topic_pattern} if source.topic_pattern else {"topic": ";".join(source.topics)}
        )
        options["scan.topic-partition-discovery.interval"] = "10 s"
    return options | {f"properties.{name}": value for name, value in properties.items()}
