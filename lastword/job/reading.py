"""The job's first half: from Kafka or a file to a stream of (lane, pack)."""

from pyflink.datastream import DataStream
from pyflink.table import DataTypes, StreamTableEnvironment
from pyflink.table.udf import udf, udtf
from pyflink.util.java_utils import get_field_value

from lastword.config import KafkaSource
from lastword.formats.registry import formats_of
from lastword.job.decode import DecodeFile, DecodeRecords
from lastword.job.preflight import Survey
from lastword.job.spec import JobSpec
from lastword.job.streams import NEVER, PACKS, create_table, packs_stream, steps_of, unnested
from lastword.source.kafka_settings import flink_properties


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
        return packs_stream(tables, query)

    with_headers = any(format_class.needs_headers for format_class in formats_of(spec.pipeline))
    columns = "k BYTES, v BYTES, topic STRING METADATA, `partition` INT METADATA, `offset` BIGINT METADATA"
    create_table(
        tables, "records", columns + ", headers MAP<STRING, BYTES> METADATA" * with_headers, _kafka(spec, survey)
    )
    decoder = udf(DecodeRecords(spec, survey.cut), result_type=PACKS, func_type="pandas")
    tables.create_temporary_function("decode_records", decoder)
    # An Arrow function cannot take a map.
    arguments = f"topic, `partition`, `offset`, k, {survey.cut.sql('topic', 'v')}"
    arguments += ", MAP_KEYS(headers), MAP_VALUES(headers)" * with_headers
    packs = unnested(tables, f"SELECT decode_records({arguments}) AS packs FROM records", lane_keys)
    (reader,) = (step for step in steps_of(packs) if step.getClass().getSimpleName() == "SourceTransformation")
    reader.setUid("lastword-source")
    # The connector forces `earliest` on us, which would skip expired offsets without a word.
    get_field_value(reader.getSource(), "props").setProperty("auto.offset.reset", "none")
    return packs


def _kafka(spec: JobSpec, survey: Survey) -> dict[str, str]:
    source = spec.pipeline.source
    assert isinstance(source, KafkaSource)
    properties = {"group.id": f"lastword-{spec.pipeline.job.name}", **flink_properties(source)}
    options = {"connector": "kafka", "scan.startup.mode": "earliest-offset"}
    options |= {"key.format": "raw", "key.fields": "k", "value.format": "raw", "value.fields-include": "EXCEPT_KEY"}
    if spec.bounded:
        options |= {"topic": ";".join(survey.topics), "scan.bounded.mode": "latest-offset"}
        properties["commit.offsets.on.checkpoint"] = "false"
    else:
        options |= (
            {"topic-pattern": source.topic_pattern} if source.topic_pattern else {"topic": ";".join(source.topics)}
        )
        options["scan.topic-partition-discovery.interval"] = "10 s"
    return options | {f"properties.{name}": value for name, value in properties.items()}
