"""Reads JSON events: plain objects, the output of Debezium's outbox router, and Debezium envelopes."""

from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec

from lastword.errors import BadRecord
from lastword.events import identity
from lastword.events.event import as_change
from lastword.events.rules import rules_of
from lastword.formats.base import DeserializationSchema, Fields, Topic
from lastword.formats.keys import SchemaCache, split_schema
from lastword.model.change import Change
from lastword.model.record import Record
from lastword.model.values import dump_json, load_json

#: The layout's `connector` for envelopes whose source does not name one.
_SOME_CONNECTOR = "debezium"
_LATEST_MS = 2**53 // 1000


class EventSchema(DeserializationSchema):
    """A subclass can read another encoding by overriding `payload`."""

    needs_headers: ClassVar[bool] = True

    def __init__(self, topic: Topic) -> None:
        super().__init__(topic)
        rules = rules_of(self.route)
        self._id_kind, _, self._id_name = rules.message_id.partition(":")
        self._record_paths = rules.record_paths
        # Emptying an outbox table is no event. Statements that look at the operation get to decide.
        self._takes_deletes = any(path[0] in ("op", "before") for path in rules.paths)
        self._schemas = SchemaCache()

    def payload(self, message: bytes) -> tuple[bytes, Fields]:
        """The event as a JSON object, with its fields' types if they are known."""
        text, payload = split_schema(message) if b'"schema"' in message else (None, message)
        if payload[:1] == b'"':
            # The outbox router sends JSON inside a string.
            return msgspec.json.decode(payload, type=str).encode(), None
        schema = self._schemas[text]
        return payload, (schema.fields or None) if schema else None

    def deserialize(self, record: Record) -> Iterable[Change]:
        if record.value is None:
            return ()
        payload, fields = self.payload(record.value)
        event = load_json(payload)
        if event is None:
            return ()
        if type(event) is not dict:
            raise BadRecord("the event is not a JSON object")
        time_ms, connector = record.timestamp, ""
        if "op" in event and ("after" in event or "before" in event) and type(source := event.get("source")) is dict:
            if event.get("after") is None and not (self._takes_deletes and event.get("before")):
                return ()
            connector = str(source.get("connector") or _SOME_CONNECTOR)
            time_ms = source["ts_ms"] if type(source.get("ts_ms")) is int else time_ms
        message_id = self._message_id(record, event, bool(connector))
        extras = self._extras(record, message_id) if self._record_paths else b""
        layout = self.layout((), fields, None, connector)
        time_ms = time_ms if 0 < time_ms < _LATEST_MS else 0
        return (as_change(record, layout, identity.digest(message_id), time_ms, payload, extras),)

    def _message_id(self, record: Record, event: dict[str, Any], is_envelope: bool) -> bytes:
        name = self._id_name
        if self._id_kind == "header":
            return identity.header_id(record, name)
        if self._id_kind == "content":
            return identity.content_id(record, event, is_envelope)
        value: Any = event | (event.get("after") or event["before"]) if is_envelope else event
        for member in [name] if name in value else name.split("."):
            value = value.get(member) if isinstance(value, dict) else None
        return identity.field_id(value, name)

    def _extras(self, record: Record, message_id: bytes) -> bytes:
        extras: dict[str, Any] = {"__topic": record.topic, "__partition": record.partition, "__offset": record.offset}
        for name, *rest in self._record_paths:
            if name == "__id":
                extras[name] = _text(message_id, "id")
            elif name == "__key":
                extras[name] = None if record.key is None else _text(identity.unwrapped(record.key), "key")
            elif name == "__header":
                header = ".".join(rest)
                found = record.header(header)
                extras[f"{name}.{header}"] = None if found is None else _text(identity.unwrapped(found), "header")
        return dump_json(extras)


def _text(value: bytes, what: str) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise BadRecord(f"`apply` uses the record's {what}, which is not text in UTF-8") from None
