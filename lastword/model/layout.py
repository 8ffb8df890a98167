"""The shape of a source table at one moment, in Kafka Connect's terms whatever the format."""

from typing import Any

import msgspec


class Field(msgspec.Struct, omit_defaults=True):
    """One entry of a Kafka Connect schema."""

    type: str
    field: str = ""
    #: The logical type, such as io.debezium.time.Date.
    name: str | None = None
    optional: bool = True
    default: Any = None
    parameters: dict[str, str] = {}
    fields: tuple["Field", ...] = ()
    items: "Field | None" = None
    values: "Field | None" = None


class Layout(msgspec.Struct, eq=False, dict=True, weakref=True):
    """Where changes come from and what their rows hold. Compared by identity: make one and share it."""

    topic: str
    key: tuple[str, ...]
    #: None for messages without a schema.
    fields: tuple[Field, ...] | None
    #: Members of a row that are metadata, not columns.
    ignored: tuple[str, ...] = ()
    #: The source database's kind, such as "mysql", where the message says.
    connector: str = ""
    #: Values mean what JSON says. Otherwise a string may be a base64 decimal, and an integer may be a date.
    plain_values: bool = False
    #: The Kafka key's own schema: all that a tombstone has.
    key_fields: tuple[Field, ...] = ()
