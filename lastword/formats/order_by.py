"""The value that `order-by` puts at the front of a version."""

from datetime import date, datetime, time, timedelta
from typing import Any

import msgspec

from lastword.errors import BadRecord
from lastword.model.layout import Field
from lastword.model.values import EPOCH, iso_datetime, value_type
from lastword.model.version import Log, Version


def order_value(column: str, field: Field | None, value: Any, version: Version) -> int:
    """Microseconds for a timestamp; a counter as it is."""
    is_timestamp = value_type(field).family in ("date", "datetime", "text") if field else isinstance(value, str)
    number = None if value in (None, "") else _number(column, field, value)
    if version.deleted and is_timestamp and version.time:
        # The row's own timestamp is that of its last update, or from PostgreSQL mere filler.
        return max(version.time, number or 0)
    if version.deleted and (number is None or (number == 0 and version.log == Log.POSTGRES)):
        raise BadRecord(
            f"this delete or truncate carries no value for the `order-by` column {column}. If that is a timestamp, "
            "declare its type under `columns`; if a counter, have deletes carry it (REPLICA IDENTITY FULL)"
        )
    if number is None:
        raise BadRecord(f"the `order-by` column {column} is missing or null, so the change has no version")
    return number


def _number(column: str, field: Field | None, value: Any) -> int:
    try:
        if field and (kind := value_type(field)).convert:
            value = kind.convert(msgspec.convert(value, kind.wire))
        if isinstance(value, str):
            value = iso_datetime(value)
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return (moment - EPOCH) // timedelta(microseconds=1)
        if not isinstance(value, bool) and int(value) == value and abs(value) < 2**63:
            return int(value)
    except (ValueError, TypeError, ArithmeticError):
        pass
    raise BadRecord(f"the `order-by` column {column} holds neither a timestamp nor a whole number of up to 63 bits")
