"""What tells one event from another. Ids are stored as digests of this, so a change here changes the stored format."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from lastword.errors import BadRecord
from lastword.events.event import DIGEST_BYTES
from lastword.formats.keys import split_schema
from lastword.model.record import Record
from lastword.model.values import load_json

_canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
_TABLE = ("db", "schema", "table", "collection")
#: The same when a connector sends a change again. PostgreSQL's `sequence` is not.
_POSITION = ("lsn", "file", "pos", "row", "change_lsn", "commit_lsn", "event_serial_no", "scn", "commit_scn")
_EMISSION = ("__ts_ms", "__ts_us", "__ts_ns")


def digest(message_id: bytes) -> bytes:
    return hashlib.sha256(message_id).digest()[:DIGEST_BYTES]


def unwrapped(text: bytes) -> bytes:
    """A key or a header, without the quotes or the schema that Kafka Connect's JSON converter puts around it."""
    if text[:1] not in (b'"', b"{"):
        return text
    try:
        value = load_json(split_schema(text)[1])
    except ValueError:
        return text
    return value.encode() if isinstance(value, str) else _canonical(value)


def header_id(record: Record, name: str) -> bytes:
    if not (found := unwrapped(record.header(name) or b"")) or found == b"null":
        raise BadRecord(
            f"the event has no header {name} to tell it from a repeat. Say where its id is with `message-id` on the "
            "topic's route: header:NAME, field:NAME or content"
        )
    return found


def field_id(value: Any, name: str) -> bytes:
    if value == "" or type(value) not in (str, int, Decimal, dict):
        raise BadRecord(f"the event has no id in its field {name}. Check `message-id` on the topic's route")
    return value.encode() if isinstance(value, str) else _canonical(value)


def content_id(record: Record, payload: Mapping[str, Any], is_envelope: bool) -> bytes:
    if is_envelope:
        source, op = payload["source"], payload["op"]
        # A snapshot that starts again reads the same rows at another position and time.
        position = {name: source[name] for name in _POSITION if source.get(name) is not None and op != "r"}
        when = position or (source.get("ts_ms") if op != "r" else None)
        stable: Any = [op, payload.get("before"), payload.get("after"), [source.get(name) for name in _TABLE], when]
    else:
        stable = {name: value for name, value in payload.items() if name not in _EMISSION}
    return hashlib.sha256(_canonical([unwrapped(record.key or b""), stable])).hexdigest().encode()
