r"""Wires the job.

Kafka (raw) -> decode, per Arrow batch -> by lane -> fold, keyed state, MySQL
                          \-> tickets ----^
"""

from itertools import count
from typing import Any

from pyflink.common import Types
from pyflink.datastream import DataStream, KeyedStream, StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.table import DataTypes, StreamTableEnvironment
from pyflink.table.udf import udf, udtf
from pyflink.util.java_utils import get_field, get_field_value

from lastword.config import KafkaSource
from lastword.errors import CannotRun
from lastword.formats.registry import formats_of
from lastword.job.apply import ApplyPacks
from lastword.job.decode import BATCH_RECORDS, DecodeFile, DecodeRecords, IssueTickets
from lastword.job.preflight import Survey
from lastword.job.schema_cut import sql_text
from lastword.job.spec import JobSpec
from lastword.model.change import SHARDS
from lastword.source.kafka_settings import flink_properties

#: A live job's bundles are short, because a change waits for one in each stage.
LIVE_BUNDLE_MS = 40
BOUNDED_BUNDLE_MS = 2000
_PACKS = DataTypes.ARRAY(DataTypes.BYTES())
_NEVER = 10**9
_TICKETS_PER_BATCH = 1_000_000


def build_job(env: StreamExecutionEnvironment, spec: JobSpec, survey: Survey) -> None:
    aligned = not env.is_unaligned_checkpoints_enabled() and env.get_checkpointing_mode().name == "EXACTLY_ONCE"
    if env.get_checkpoint_config().is_checkpointing_enabled() and not aligned:
        raise CannotRun(
            "unaligned and at-least-once checkpoints let offsets pass changes that are not in MySQL yet. Remove "
            "execution.checkpointing.unaligned.enabled and execution.checkpointing.mode from the Flink settings."
        )
    tables = StreamTableEnvironment.create(env)
    lane_keys = _lane_keys()
    bundle_ms = BOUNDED_BUNDLE_MS if spec.bounded else LIVE_BUNDLE_MS
    packs = _packs(tables, spec, survey, lane_keys)
    _set_bundles(packs, bundle_ms, BATCH_RECORDS)

    tables.create_temporary_view("packs", packs)
    tables.create_temporary_function("tickets", udf(IssueTickets(lane_keys), result_type=_PACKS, func_type="pandas"))
    tickets = _unnested(tables, "SELECT tickets(lane) AS packs FROM packs", lane_keys)
    _set_bundles(tickets, _NEVER, _TICKETS_PER_BATCH, after=packs)

    applied = _by_lane(packs.union(tickets)).process(ApplyPacks(spec), Types.BOOLEAN())
    applied.name("Apply").uid("lastword-apply").set_max_parallelism(SHARDS)
    applied.set_parallelism(min(env.get_parallelism(), SHARDS))
    _configure(applied._j_data_stream.getTransformation(), bundle_ms, BATCH_RECORDS)
    # The keyed stage emits nothing, and Flink runs only what leads to a sink or was added by name.
    env._j_stream_execution_environment.addOperator(applied._j_data_stream.getTransformation())


def _packs(tables: StreamTableEnvironment, spec: JobSpec, survey: Survey, lane_keys: list[int]) -> DataStream:
    source = spec.pipeline.source
    if not isinstance(source, KafkaSource):
        assert survey.file_index is not None
        last = max(len(survey.file_index[0]) - 1, 1)
        numbers = {"fields.n.kind": "sequence", "fields.n.start": "0", "fields.n.end": str(last)}
        _create(tables, "chunks", "n INT", {"connector": "datagen", "rows-per-second": str(_NEVER), **numbers})
        reader = udtf(DecodeFile(spec, survey.file_index, lane_keys), result_types=[DataTypes.INT(), DataTypes.BYTES()])
        tables.create_temporary_function("read_chunk", reader)
        query = "SELECT lane, pack FROM chunks, LATERAL TABLE(read_chunk(n)) AS packs(lane, pack)"
        return _stream(tables, query)

    with_headers = any(format_class.needs_headers for format_class in formats_of(spec.pipeline))
    columns = "k BYTES, v BYTES, topic STRING METADATA, `partition` INT METADATA, `offset` BIGINT METADATA"
    _create(tables, "records", columns + ", headers MAP<STRING, BYTES> METADATA" * with_headers, _kafka(spec, survey))
    decoder = udf(DecodeRecords(spec, survey.cut), result_type=_PACKS, func_type="pandas")
    tables.create_temporary_function("decode_records", decoder)
    # An Arrow function cannot take a map.
    arguments = f"topic, `partition`, `offset`, k, {survey.cut.sql('topic', 'v')}"
    arguments += ", MAP_KEYS(headers), MAP_VALUES(headers)" * with_headers
    packs = _unnested(tables, f"SELECT decode_records({arguments}) AS packs FROM records", lane_keys)
    (reader,) = (step for step in _steps(packs) if step.getClass().getSimpleName() == "SourceTransformation")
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


def _create(tables: StreamTableEnvironment, name: str, columns: str, options: dict[str, str]) -> None:
    settings = ", ".join(f"{sql_text(key)} = {sql_text(value)}" for key, value in options.items())
    tables.execute_sql(f"CREATE TEMPORARY TABLE {name} ({columns}) WITH ({settings})")


def _unnested(tables: StreamTableEnvironment, query: str, lane_keys: list[int]) -> DataStream:
    """`query` gives arrays with a place for each lane."""
    slots = f"({query}) AS batches CROSS JOIN UNNEST(batches.packs) WITH ORDINALITY AS slots(pack, place)"
    return _stream(tables, f"SELECT ARRAY{lane_keys}[place] AS lane, pack FROM {slots} WHERE pack IS NOT NULL")


def _stream(tables: StreamTableEnvironment, query: str) -> DataStream:
    """The keyed Python operator takes only a RowTypeInfo, and a table gives the same rows under another class."""
    stream = tables.to_data_stream(tables.sql_query(query))
    step = stream._j_data_stream.getTransformation()
    rows = Types.ROW_NAMED(["lane", "pack"], [Types.INT(), Types.PRIMITIVE_ARRAY(Types.BYTE())])
    get_field(step.getClass(), "outputType").set(step, rows.get_java_type_info())
    return stream


def _lane_keys() -> list[int]:
    """For each lane, a key that Flink hashes to the key group of the same number, so that lanes spread evenly."""
    jvm = get_gateway().jvm
    assign = jvm.org.apache.flink.runtime.state.KeyGroupRangeAssignment.assignToKeyGroup
    row = jvm.org.apache.flink.types.Row(1)
    keys: dict[int, int] = {}
    for candidate in count():
        row.setField(0, candidate)
        keys.setdefault(assign(row, SHARDS), candidate)
        if len(keys) == SHARDS:
            break
    return [keys[lane] for lane in range(SHARDS)]


def _by_lane(stream: DataStream) -> KeyedStream:
    """As `key_by`, without its extra trip through Python: the rows are (key, value) already."""
    selector = get_gateway().jvm.KeyByKeySelector()
    keyed = stream._j_data_stream.keyBy(selector, Types.ROW([Types.INT()]).get_java_type_info())
    return KeyedStream(keyed, Types.PRIMITIVE_ARRAY(Types.BYTE()), stream)


def _steps(stream: DataStream) -> list[Any]:
    return list(stream._j_data_stream.getTransformation().getTransitivePredecessors())


def _set_bundles(stream: DataStream, millis: int, batch: int, after: DataStream | None = None) -> None:
    earlier = {step.getId() for step in _steps(after)} if after else set()
    for step in _steps(stream):
        if step.getId() not in earlier and _is_python(step):
            _configure(step, millis, batch)


def _is_python(step: Any) -> bool:
    if step.getClass().getSimpleName() != "OneInputTransformation":
        return False
    factory = step.getOperatorFactory()
    is_simple = factory.getClass().getSimpleName() == "SimpleOperatorFactory"
    return bool(is_simple and "Python" in factory.getOperator().getClass().getSimpleName())


def _configure(step: Any, millis: int, batch: int) -> None:
    """PyFlink has these settings only for a whole job, and ours differ between operators."""
    operator = step.getOperator()
    settings = get_field_value(operator, "config").clone()
    settings.setString("python.fn-execution.bundle.time", str(millis))
    settings.setString("python.fn-execution.bundle.size", str(_NEVER))
    settings.setString("python.fn-execution.arrow.batch.size", str(batch))
    get_field(operator.getClass(), "config").set(operator, settings)
