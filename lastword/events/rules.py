"""What a route with `mode: events` asks for, checked without a server."""

import hashlib
import re
from dataclasses import dataclass
from datetime import timedelta

from lastword.config import Destination, Route
from lastword.errors import CannotRun
from lastword.events.statement import Statement
from lastword.events.tokens import split_statements

#: Where Debezium's outbox router puts the id.
DEFAULT_MESSAGE_ID = "header:id"
#: Parameters that come from the record and not from its payload. `__header` takes a header's name after a dot.
RECORD_PARAMETERS = ("__id", "__key", "__topic", "__partition", "__offset", "__header")
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_UNITS |= {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_ROWS_ONLY = ("key", "order_by", "soft_delete", "shard_column", "new_log_at")
_APPEND_ONLY = ("include_columns", "exclude_columns", "rename_columns")


@dataclass(frozen=True)
class Rules:
    message_id: str
    #: Empty where events are appended to a table.
    statements: tuple[Statement, ...]
    retention: timedelta | None

    @property
    def paths(self) -> set[tuple[str, ...]]:
        return {statement.tokens[at].path for statement in self.statements for at in statement.parameters}

    @property
    def record_paths(self) -> list[tuple[str, ...]]:
        return sorted(path for path in self.paths if path[0] in RECORD_PARAMETERS)

    @property
    def digest(self) -> bytes:
        """Differs when the statements do, apart from their spacing and comments."""
        texts = [[token.text for token in statement.tokens] for statement in self.statements]
        return hashlib.sha256(repr(texts).encode()).digest()[:16]


def place_of(route: Route) -> str:
    return f"the route for {route.source_topic}"


def scope_name(destination: Destination) -> str:
    """Among which events an id must be unique."""
    route = destination.route
    return route.id_scope or (destination.topic if route.apply else f"{destination.topic} to {destination.table}")


def rules_of(route: Route) -> Rules:
    try:
        _refuse_misplaced_keys(route)
        return Rules(_message_id(route), _statements(route), _retention(route))
    except ValueError as error:
        raise CannotRun(f"{place_of(route)}: {error}.") from None


def _refuse_misplaced_keys(route: Route) -> None:
    if bool(route.apply) == bool(route.sink_table):
        raise ValueError("give either `apply`, to run statements for each event, or `sink-table`, to append each")
    for key in (*_ROWS_ONLY, *(_APPEND_ONLY if route.apply else ())):
        if getattr(route, key):
            raise ValueError(f"`{key.replace('_', '-')}` has no meaning for these events. Remove it")


def _message_id(route: Route) -> str:
    message_id = route.message_id or DEFAULT_MESSAGE_ID
    if not re.fullmatch(r"content|(header|field):\S(.*\S)?", message_id):
        raise ValueError(f"`message-id` is {message_id!r}, and must be header:NAME, field:NAME or content")
    return message_id


def _statements(route: Route) -> tuple[Statement, ...]:
    try:
        split = [tokens for text in route.apply for tokens in split_statements(text)]
    except ValueError as error:
        raise ValueError(f"in `apply`, {error}") from None
    if route.apply and not split:
        raise ValueError("`apply` holds no statement")
    statements = []
    for number, tokens in enumerate(split, 1):
        try:
            statements.append(Statement(tokens))
        except ValueError as error:
            raise ValueError(f"statement {number} of `apply` is refused: {error}") from None
    return tuple(statements)


def _retention(route: Route) -> timedelta | None:
    if route.id_retention is None:
        return None
    found = re.fullmatch(r"([1-9]\d{0,7}) ?([a-z]+?)(?:(?<=\w{3})s)?", route.id_retention)
    if not found or found[2] not in _UNITS:
        raise ValueError(f"`id-retention` is {route.id_retention!r}, and must be a span such as 90m, 12h or 30d")
    return timedelta(seconds=int(found[1]) * _UNITS[found[2]])
