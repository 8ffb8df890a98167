"""A row that ExtractNewRecordState took out of its envelope, with the metadata that `add.fields` put beside it."""

import msgspec

from lastword.errors import BadRecord
from lastword.formats.positions import Source, version_of
from lastword.model.version import Log

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# Names that mean the envelope's own member unless they are spelled __source_ts_ms.
_ENVELOPE_TIMES = ("ts_ms", "ts_us", "ts_ns")
_METADATA = {
    *Source.__struct_fields__,
    *_ENVELOPE_TIMES,
    *("op", "deleted", "db", "schema", "table", "name", "version", "txId", "xmin", "server_id", "thread", "query"),
}


class FlatRow:
    def __init__(self, row: bytes) -> None:
        try:
            self.members = _decode_members(row)
        except msgspec.ValidationError:
            raise BadRecord("the message is not a JSON object") from None
        self.metadata = tuple(name for name in self.members if name[:2] == "__" and _is_metadata(name[2:]))
        values = {name[2:]: msgspec.json.decode(self.members[name]) for name in self.metadata}
        emitted_ns = msgspec.convert(values.get("ts_ns") or 0, int)
        emitted_ms = msgspec.convert(values.get("ts_ms") or 0, int)
        self.op = msgspec.convert(values.get("op"), str | None)
        self.deleted = values.get("deleted") in (True, "true") or self.op == "d"
        self.can_say_deleted = "deleted" in values
        described = {name.removeprefix("source_"): v for name, v in values.items() if name not in _ENVELOPE_TIMES}
        self.source = source = msgspec.convert(described, Source)
        self.version = version = version_of(source, self.op, emitted_ns or emitted_ms * 10**6)
        if source.lsn is not None and not source.sequence and version.time:
            # An LSN alone is not in commit order, and the commit's time alone has ties.
            self.version = version._replace(log=Log.TIME, position=(version.time, source.lsn))
        self.is_fully_ordered = bool(emitted_ns) or source.lsn is not None or bool(source.sequence)


def _is_metadata(name: str) -> bool:
    return name in _METADATA or name.startswith(("source_", "transaction_"))
