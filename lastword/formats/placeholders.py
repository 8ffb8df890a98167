"""Debezium's stand-in for a value that PostgreSQL did not log: an unchanged TOAST column."""

import base64
import hashlib
import uuid
from typing import Any

import msgspec

from lastword.model.values import dump_json

_decode_columns = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
# No spelling is this many times longer than the text, so longer values need not be parsed.
_LONGEST_SPELLING = 8


class Placeholder:
    def __init__(self, setting: str) -> None:
        raw = bytes.fromhex(setting[4:]) if setting.startswith("hex:") else setting.encode()
        text = raw.decode(errors="replace")
        as_uuid = str(uuid.UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3))
        texts = list({text, base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode(), raw.hex()})
        hstore = {text: text}
        self._spellings: list[Any] = [*texts, *([one] for one in (*texts, as_uuid)), list(raw), hstore]
        self._spellings.append(dump_json(hstore).decode())
        self._limit = _LONGEST_SPELLING * len(raw) + 64
        # For a quick look at the whole row. The first numbers stand for the array of bytes, however it is spaced.
        numbers = [separator.join(map(str, raw[:4])).encode() for separator in (",", ", ")]
        self.signs = (*(dump_json(one)[1:-1] for one in (*texts, as_uuid)), *numbers)

    def columns_in(self, row: bytes) -> tuple[str, ...]:
        for sign in self.signs:
            if sign in row:
                return tuple(
                    column
                    for column, value in _decode_columns(row).items()
                    if len(value) <= self._limit and msgspec.json.decode(value) in self._spellings
                )
        return ()
