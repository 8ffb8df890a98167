"""Events as the Kafka records of Debezium's PostgreSQL connector.

The table has REPLICA IDENTITY FULL, because Flink's debezium-json fails on an update with no `before`.
"""

from collections.abc import Iterator

import numpy as np

from bench.data import orders
from bench.data.history import NONE, History, Numbers
from bench.data.schemas import key_schema, value_schema

Record = tuple[str, bytes, bytes | None]  # topic, key, value

HEADERS: list[tuple[str, str | bytes | None]] = [
    ("__debezium.context.connectorLogicalName", b"shop"),
    ("__debezium.context.taskId", b"0"),
    ("__debezium.context.connectorName", b"postgresql"),
    ("__debezium.context.runId", b"019b76d9-bda0-742e-a140-a679954d0bd8"),
]
ENVELOPE = (
    b'{"before":%b,"after":%b,"source":{"version":"3.6.0.Final","connector":"postgresql","name":"shop","ts_ms":%d,'
    b'"snapshot":null,"db":"inventory","sequence":"[\\"%d\\",\\"%d\\"]","ts_us":%d,"ts_ns":%d000,"schema":"public",'
    b'"table":"%b","txId":%d,"lsn":%d,"xmin":null,"origin":null,"origin_lsn":null},"transaction":null,"op":"%b",'
    b'"ts_ms":%d,"ts_us":%d,"ts_ns":%d}'
)
EVENTS_PER_TRANSACTION = 4
FIRST_LSN = 80_000_000
LOG_BYTES_PER_EVENT = 328
CONNECTOR_DELAY_NANOS = 66_391_674


class Records:
    def __init__(self, history: History) -> None:
        self._history = history
        dataset = history.dataset
        self._topics = dataset.topics
        self._tables = np.array([table.encode() for table in dataset.tables])
        self._key_starts = [_opening(key_schema(table), dataset.schemas) for table in dataset.tables]
        self._value_starts = [_opening(value_schema(table), dataset.schemas) for table in dataset.tables]
        self._end = b"}" if dataset.schemas else b""

    def of(self, events: Numbers) -> Iterator[Record]:
        keys = self._history.key[events]
        deletes = self._history.is_delete[events].tolist()
        for key, payload, is_delete in zip(keys.tolist(), self._payloads(keys, events), deletes, strict=True):
            table = key % len(self._topics)
            message_key = b'%b{"id":%d}%b' % (self._key_starts[table], key, self._end)
            yield self._topics[table], message_key, b"".join((self._value_starts[table], payload, self._end))
            if is_delete:
                yield self._topics[table], message_key, None

    def _payloads(self, keys: Numbers, events: Numbers) -> list[bytes]:
        replaced, is_delete = self._history.replaces[events], self._history.is_delete[events]
        transaction = events // EVENTS_PER_TRANSACTION
        first_in_transaction = transaction * EVENTS_PER_TRANSACTION
        committed = orders.event_micros(first_in_transaction + EVENTS_PER_TRANSACTION)
        emitted = orders.event_micros(events) * 1000 + CONNECTOR_DELAY_NANOS
        lsn = FIRST_LSN + events * LOG_BYTES_PER_EVENT
        previous_commit_lsn = FIRST_LSN + first_in_transaction * LOG_BYTES_PER_EVENT - 48
        columns = [
            np.where(replaced == NONE, b"null", np.array(orders.as_json(keys, replaced), dtype=object)),
            np.where(is_delete, b"null", np.array(orders.as_json(keys, events), dtype=object)),
            committed // 1000,
            previous_commit_lsn,
            lsn,
            committed,
            committed,
            self._tables[keys % len(self._tables)],
            transaction + 1000,
            lsn,
            np.where(is_delete, b"d", np.where(replaced == NONE, b"c", b"u")),
            emitted // 1_000_000,
            emitted // 1000,
            emitted,
        ]
        return [ENVELOPE % fields for fields in zip(*(column.tolist() for column in columns), strict=True)]


def _opening(schema: str, with_schemas: bool) -> bytes:
    return f'{{"schema":{schema},"payload":'.encode() if with_schemas else b""
