"""A row that ExtractNewRecordState took out of its envelope, with the metadata that `add.fields` put beside it."""

from functools import lru_cache

import msgspec

from lastword.errors import BadRecord
from lastword.formats.keys import MAX_SCHEMAS
from lastword.formats.plain import says_deleted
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


def members_of(message: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _decode_members(message)
    except msgspec.ValidationError:
        raise BadRecord("the message is not a JSON object") from None


class FlatRow:
    def __init__(self, members: dict[str, msgspec.Raw]) -> None:
        self.metadata = _metadata_among(tuple(members))
        values = {name[2:]: msgspec.json.decode(members[name]) for name in self.metadata}
        emitted_ns = msgspec.convert(values.get("ts_ns") or 0, int)
        emitted_ms = msgspec.convert(values.get("ts_ms") or 0, int)
        self.op = msgspec.convert(values.get("op"), str | None)
        if self.op not in (None, "c", "r", "u", "d"):
            raise BadRecord(f"the operation {str(self.op)[:20]!r} is none of a flattened row's c, r, u and d")
        self.deleted = says_deleted(values.get("deleted")) or self.op == "d"
        self.can_say_deleted = "deleted" in values
        described = {name.removeprefix("source_"): v for name, v in values.items() if name not in _ENVELOPE_TIMES}
        self.source = source = msgspec.convert(described, Source)
        self.version = version = version_of(source, self.op, emitted_ns or emitted_ms * 10**6)
        if source.lsn is not None and not source.sequence and version.time:
            # An LSN alone is not in commit order, and the commit's time alone has ties.
            self.version = version._replace(log=Log.TIME, position=(version.time, source.lsn))
        self.is_fully_ordered = bool(emitted_ns) or source.lsn is not None or bool(source.sequence)


@lru_cache(MAX_SCHEMAS)
def _metadata_among(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        name
        for name in names
        if name[:2] == "__" and (name[2:] in _METADATA or name.startswith(("__source_", "__transaction_")))
    )
