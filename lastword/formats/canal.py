"""Canal's flat JSON messages (canal.mq.flatMessage=true). One message holds the rows of one binlog event."""

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from lastword.errors import BadRecord
from lastword.formats.base import DeserializationSchema, Topic
from lastword.formats.canal_types import CanalTypes
from lastword.formats.keys import MAX_SCHEMAS
from lastword.formats.source_table import SourceTable
from lastword.model.change import Change, Key
from lastword.model.record import Record
from lastword.model.version import Log, Version


class _Message(msgspec.Struct, rename="camel", gc=False):
    type: str
    database: str | None = None
    table: str | None = None
    #: When the statement began, and when Canal made the message, in milliseconds.
    es: int | None = None
    ts: int | None = None
    is_ddl: bool | None = None
    pk_names: tuple[str, ...] | None = None
    mysql_type: msgspec.Raw = msgspec.Raw(b"null")
    data: list[dict[str, Any]] | None = None
    #: For each row of an update, the earlier values of the columns that changed.
    old: list[dict[str, Any] | None] | None = None


_decode = msgspec.json.Decoder(_Message, float_hook=Decimal).decode
_decode_types = msgspec.json.Decoder(dict[str, str] | None).decode


@lru_cache(MAX_SCHEMAS)
def _types_of(text: bytes) -> CanalTypes:
    return CanalTypes(_decode_types(text) or {})


class CanalJson(DeserializationSchema):
    def __init__(self, topic: Topic) -> None:
        super().__init__(topic)
        self._source_table = SourceTable(topic.destination)

    def deserialize(self, record: Record) -> Iterator[Change]:
        if record.value is None:
            raise BadRecord("the record has no value, and Canal writes no tombstones")
        message = _decode(record.value)
        if message.type != "TRUNCATE":
            if message.is_ddl or (message.type in ("QUERY", "TIDB_WATERMARK") and not message.data):
                return
            if message.type not in ("INSERT", "UPDATE", "DELETE"):
                raise BadRecord(f"the type {message.type[:20]!r} is none of Canal's INSERT, UPDATE and DELETE")
        if not self._source_table.takes(message.database or "", message.table or ""):
            return
        time = (message.es or 0) * 1000
        version = Version(Log.TIME if time else Log.NONE, (time, 0), time, (message.ts or 0) * 10**6)
        if message.type == "TRUNCATE":
            yield self.truncate(record, version, by_offset=True)
        else:
            yield from self._rows(record, version, message)

    def _rows(self, record: Record, version: Version, message: _Message) -> Iterator[Change]:
        rows = message.data or []
        olds = message.old or [None] * len(rows)
        if not rows or len(olds) != len(rows):
            raise BadRecord(f"the type is {message.type}, but `data` holds no rows, or not as many as `old`")
        types, key = _types_of(bytes(message.mysql_type)), tuple(self.route.key) or message.pk_names or ()
        is_delete, refusal = message.type == "DELETE", None
        # The rows share one version, so where a statement shifts keys, only a key's last change may leave here.
        last: dict[Key | None, Change] = {}
        for row, old in zip(rows, olds, strict=True):
            try:
                types.convert(row)
                moved = old and not old.keys().isdisjoint(key)
                before = row if is_delete else row | types.convert(old) if old and moved else None
                for change in self.changes(
                    record,
                    version,
                    before=before,
                    after=None if is_delete else row,
                    fields=types.fields or None,
                    key=key,
                    connector="mysql",
                    by_offset=True,
                ):
                    last[change.key] = change
            except BadRecord as error:
                refusal = error
        yield from last.values()
        if refusal:
            raise refusal
