"""The value that `order-by` puts at the front of a version."""

from datetime import date, datetime, time, timedelta
from typing import Any

import msgspec

from lastword.errors import BadRecord
from lastword.model.layout import Field
from lastword.model.values import EPOCH, iso_datetime, value_type
from lastword.model.version import Log, Version

#: In place of a column: the record's offset, for a topic that is known to hold each key's changes in order.
OFFSET = "__offset"
_MICROSECOND = timedelta(microseconds=1)


class OrderColumn:
    def __init__(self, name: str, field: Field | None) -> None:
        self.name = name
        self._kind = value_type(field) if field else None

    def order_of(self, value: Any, version: Version) -> int:
        """Microseconds for a timestamp; a counter as it is."""
        number = None if value in (None, "") else self._number(value)
        if version.deleted:
            kind = self._kind
            if version.time and (kind.family in ("date", "datetime", "text") if kind else isinstance(value, str)):
                # The row's own timestamp is that of its last update, or from PostgreSQL mere filler.
                return max(version.time, number or 0)
            if number is None or (number == 0 and version.log == Log.POSTGRES):
                raise BadRecord(
                    f"this delete or truncate carries no value for the `order-by` column {self.name}. If that is a "
                    "timestamp, declare its type under `columns`; if a counter, have deletes carry it (REPLICA "
                    "IDENTITY FULL)"
                )
        if number is None:
            raise BadRecord(f"the `order-by` column {self.name} is missing or null, so the change has no version")
        return number

    def _number(self, value: Any) -> int:
        try:
            if (kind := self._kind) and kind.convert:
                value = kind.convert(msgspec.convert(value, kind.wire))
            if isinstance(value, str):
                value = iso_datetime(value)
            if isinstance(value, date):
                moment = value if isinstance(value, datetime) else datetime.combine(value, time())
                return (moment - EPOCH) // _MICROSECOND
            # The range comes first: making an integer of 1e999999 takes minutes.
            if not isinstance(value, bool) and -(2**63) < value < 2**63 and int(value) == value:
                return int(value)
        except (ValueError, TypeError, ArithmeticError):
            pass
        raise BadRecord(
            f"the `order-by` column {self.name} holds neither an ISO 8601 timestamp nor a whole number of up to 63 bits"
        )
