"""An event's fields as Python values, by the paths that parameters name."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import msgspec

from lastword.config import Route
from lastword.errors import BadRecord
from lastword.events.event import extras_of
from lastword.events.rules import RECORD_PARAMETERS
from lastword.model.change import Change
from lastword.model.layout import Field, Layout
from lastword.model.values import Unfit, clock_text, load_json, value_type

Path = tuple[str, ...]
Getter = Callable[[dict[str, Any]], Any]


class Untyped(str):
    """Text from an envelope with no schema, which may as well be a decimal in base64."""


def members_of(event: Change) -> dict[str, Any]:
    """An envelope's members, and over them its row's columns."""
    assert event.row is not None and event.layout is not None
    members: dict[str, Any] = load_json(event.row)
    if event.layout.connector:
        row = members.get("after") or members.get("before") or {}
        if type(row) is not dict:
            raise BadRecord("the envelope's `after` is not a row")
        members = members | row | {name: members.get(name) for name in ("op", "before", "after")}
    if extras := extras_of(event):
        members |= load_json(extras)
    return members


def row_fields(layout: Layout) -> tuple[Field, ...] | None:
    if not layout.connector:
        return layout.fields
    return next((field.fields for field in layout.fields or () if field.field == "after"), None)


def getter(path: Path, layout: Layout, route: Route) -> Getter:
    """Dates and times come as text. The getter raises BadRecord."""
    name = ".".join(path)
    is_of_record = path[0] in RECORD_PARAMETERS
    steps = (name,) if is_of_record else path
    in_image = bool(layout.connector) and path[0] in ("before", "after")
    field = route.declared(name) or (route.declared(path[-1]) if in_image else None) or _field_at(path, layout)
    convert = _converter(field, name) if field else _untyped if layout.connector and not is_of_record else None

    def get(members: dict[str, Any]) -> Any:
        value: Any = members
        try:
            for step in steps:
                if (value := value[step]) is None:
                    return None
        except (KeyError, TypeError):
            raise BadRecord(f"the event has no field {name}, which `apply` uses as :{name}") from None
        return convert(value) if convert else value

    return get


def _field_at(path: Path, layout: Layout) -> Field | None:
    in_row = () if path[0] in ("op", "before", "after") else row_fields(layout) or ()
    fields, found = (*in_row, *(layout.fields or ())), None
    for step in path:
        if (found := next((field for field in fields if field.field == step), None)) is None:
            break
        fields = found.fields
    return found


def _untyped(value: Any) -> Any:
    return Untyped(value) if type(value) is str else value


def _converter(field: Field, name: str) -> Callable[[Any], Any] | None:
    try:
        kind = value_type(field)
    except ValueError as error:
        raise BadRecord(f"the schema of field {name} is not valid: {error}") from None
    if kind.family == "float":
        # The digits as sent are exact, and a double would make a sum with a DECIMAL inexact.
        return None

    def convert(sent: Any) -> Any:
        try:
            value = sent if kind.wire is Any else msgspec.convert(sent, kind.wire)
            value = kind.convert(value) if kind.convert else value
        except (ValueError, ArithmeticError, TypeError) as error:
            cause = str(error) if isinstance(error, Unfit) else "the value is out of range, or not of its type"
            raise BadRecord(f"field {name} cannot be read: {cause}") from None
        return clock_text(value) if isinstance(value, timedelta) else str(value) if isinstance(value, date) else value

    return convert
