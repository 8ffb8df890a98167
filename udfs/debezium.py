"""Decode Debezium's encodings, for tables that Flink's own `debezium-json` reads. NULL stays NULL."""

import base64
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from pyflink.table import DataTypes
from pyflink.table.udf import udf

_EPOCH = datetime(1970, 1, 1)


def _decimal(encoded: str | None, scale: int | None) -> str | None:
    """Gives text, to CAST to the column's own DECIMAL(p, s): a function has one type, and no DECIMAL holds all."""
    if encoded is None or scale is None:
        return None
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), "big", signed=True)
    return format(Decimal(f"{unscaled}e{-scale}"), "f")


def _date(days: Any) -> Any:
    """io.debezium.time.Date, a whole Arrow batch at a time."""
    import pandas

    return pandas.Series(days.to_numpy("float64").astype("datetime64[D]").astype(object), dtype=object)


def _timestamp_millis(millis: int | None) -> datetime | None:
    """io.debezium.time.Timestamp."""
    return None if millis is None else _EPOCH + timedelta(milliseconds=millis)


def _timestamp_micros(micros: int | None) -> datetime | None:
    """io.debezium.time.MicroTimestamp."""
    return None if micros is None else _EPOCH + timedelta(microseconds=micros)


decimal = udf(_decimal, result_type=DataTypes.STRING())
date = udf(_date, result_type=DataTypes.DATE(), func_type="pandas")
# Not vectorised: pandas turns a BIGINT column with a NULL into doubles, and its timestamps end in the year 2262.
timestamp_millis = udf(_timestamp_millis, result_type=DataTypes.TIMESTAMP(3))
timestamp_micros = udf(_timestamp_micros, result_type=DataTypes.TIMESTAMP(6))
