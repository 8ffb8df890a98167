"""A format of your own, to copy: CloudEvents in Kafka's binary mode. Use it with

    format: udfs.cloud_events:CloudEvents

The value is the row as JSON. The header `ce_type` ends in .created, .updated or .deleted, `ce_time` says when that
happened, and `ce_sequence` orders events with the same time. The route's `key` names the key columns.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar

from lastword.formats import BadRecord, Change, DeserializationSchema, Log, Record, Version
from lastword.model.ordering import micros


class CloudEvents(DeserializationSchema):
    needs_headers: ClassVar[bool] = True

    def deserialize(self, record: Record) -> Iterable[Change]:
        action = (record.header("ce_type") or b"").rpartition(b".")[2]
        if action not in (b"created", b"updated", b"deleted"):
            raise BadRecord("the header ce_type must end in .created, .updated or .deleted")
        if not record.value:
            raise BadRecord("the event has no data")
        if action == b"deleted":
            return self.changes(record, version_of(record), before=record.value, by_offset=True)
        return self.changes(record, version_of(record), after=record.value, by_offset=True)


def version_of(record: Record) -> Version:
    """From the record alone, so that a repeat gets the same one."""
    try:
        time = micros(datetime.fromisoformat((record.header("ce_time") or b"").decode()))
        sequence = int(record.header("ce_sequence") or 0)
    except (ValueError, TypeError):
        raise BadRecord("the header ce_time must be a time with its zone, and ce_sequence a whole number") from None
    return Version(Log.TIME, position=(time, sequence), time=time)
