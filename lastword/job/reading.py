"""The job's first half: from Kafka or a file to a stream of (lane, pack)."""

from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.table import DataTypes, StreamTableEnvironment
from pyflink.table.udf import udf, udtf
from pyflink.util.java_utils import get_field_value

from lastword.config import KafkaSource
from lastword.formats.registry import needs_headers
from lastword.job.decode import BATCH_RECORDS, DecodeRecords
from lastword.job.decode_chunks import DecodeChunks, DecodeFile, DecodeSpans
from lastword.job.preflight import Survey
from lastword.job.spec import JobSpec
from lastword.job.streams import NEVER, PACKS, create_table, packs_stream, set_bundles, steps_of, unnested
from lastword.source.chunks import chunks_of
from lastword.source.kafka import consumer_group
from lastword.source.kafka_settings import flink_properties

#: A live job's bundles are short, because a change waits for one in each stage.
LIVE_BUNDLE_MS = 40
BOUNDED_BUNDLE_MS = 2000
_MORE_COLUMNS = ", headers MAP<STRING, BYTES> METADATA, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'"
# Flink SQL has no function for it, and counts a difference in 32 bits, which seconds would outgrow in 2038.
_MILLISECONDS = (
    "COALESCE(CAST(TIMESTAMPDIFF(MINUTE, TO_TIMESTAMP_LTZ(0, 3), ts) AS BIGINT) * 60000"
    " + EXTRACT(SECOND FROM ts) * 1000 + MOD(EXTRACT(MILLISECOND FROM ts), 1000), 0)"
)


def bundle_ms(spec: JobSpec) -> int:
    return BOUNDED_BUNDLE_MS if spec.bounded else LIVE_BUNDLE_MS


def read_packs(
    env: StreamExecutionEnvironment, tables: StreamTableEnvironment, spec: JobSpec, survey: Survey, lane_keys: list[int]
) -> DataStream:
    source = spec.pipeline.source
    # A checkpoint of chunk numbers would mean other records once the topics have grown.
    if isinstance(source, KafkaSource) and (spec.journaled or not spec.bounded):
        return _from_connector(tables, spec, survey, lane_keys)
    # Events keep their order only if one worker reads all the chunks.
    in_order = any(route.mode == "events" for route in spec.pipeline.routes)
    workers = 1 if in_order else env.get_parallelism()
    reader: DecodeChunks
    if isinstance(source, KafkaSource):
        spans = survey.spans if spec.spans is None else spec.spans
        reader = DecodeSpans(spec, chunks_of(spans, survey.record_bytes, workers), lane_keys)
    else:
        assert survey.file_index is not None
        reader = DecodeFile(spec, survey.file_index, lane_keys)
    numbers = {"fields.n.kind": "sequence", "fields.n.start": "0", "fields.n.end": str(max(len(reader.chunks) - 1, 1))}
    create_table(tables, "chunks", "n INT", {"connector": "datagen", "rows-per-second": str(NEVER), **numbers})
    tables.create_temporary_function("read_chunk", udtf(reader, result_types=[DataTypes.INT(), DataTypes.BYTES()]))
    # Made from the number, so that all of a chunk's turns stay with the worker that got it.
    turns = (
        f"UNNEST(SPLIT(CAST(n AS STRING) || REPEAT(',', {reader.turns - 1}), ',')) WITH ORDINALITY AS turns(x, turn)"
    )
    reads = "LATERAL TABLE(read_chunk(n, turn)) AS packs(lane, pack)"
    packs = packs_stream(tables, f"SELECT lane, pack FROM chunks CROSS JOIN {turns} CROSS JOIN {reads}")
    for step in steps_of(packs):
        step.setParallelism(workers)
    # Flink buffers a bundle's results without limit.
    set_bundles(packs, NEVER, 1, elements=reader.per_bundle)
    return packs


def _from_connector(tables: StreamTableEnvironment, spec: JobSpec, survey: Survey, lane_keys: list[int]) -> DataStream:
    with_headers = needs_headers(spec.pipeline)
    columns = "k BYTES, v BYTES, topic STRING METADATA, `partition` INT METADATA, `offset` BIGINT METADATA"
    create_table(tables, "records", columns + _MORE_COLUMNS * with_headers, _kafka(spec))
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
    set_bundles(packs, bundle_ms(spec), BATCH_RECORDS)
    return packs


def _kafka(spec: JobSpec) -> dict[str, str]:
    source = spec.pipeline.source
    assert isinstance(source, KafkaSource)
    properties = {"group.id": consumer_group(spec.pipeline.job.name), **flink_properties(source)}
    options = {"connector": "kafka", "scan.startup.mode": "earliest-offset"}
    options |= {"key.format": "raw", "key.fields": "k", "value.format": "raw", "value.fields-include": "EXCEPT_KEY"}
    options |= {"topic-pattern": source.topic_pattern} if source.topic_pattern else {"topic": ";".join(source.topics)}
    if spec.bounded:
        options["scan.bounded.mode"] = "latest-offset"
        # The group's offsets are those of the job's live sources.
        properties["commit.offsets.on.checkpoint"] = "false"
    else:
        options["scan.topic-partition-discovery.interval"] = "10 s"
    return options | {f"properties.{name}": value for name, value in properties.items()}
