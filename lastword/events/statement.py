"""One statement of `apply`: whether it can share a transaction with an id, and which columns its parameters feed.

This is no SQL parser. It knows the plain forms of INSERT and UPDATE, and MySQL judges the rest.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lastword.events.tokens import Token, items, outermost

_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH")
_VERBS = (*_WRITES, "SELECT", "SET", "DO")
_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO")
_BEFORE_A_TABLE = (*_WRITES, *_MODIFIERS, "FROM", "JOIN", "USING", ",")
_AFTER_A_LIST = ("FROM", "WHERE", "ORDER", "LIMIT", "ON", "UNION", "RETURNING")
_ARITHMETIC = ("+", "-", "*", "/", "%", "DIV", "MOD")
#: These see a difference between one statement of many rows and many statements of one.
_PER_STATEMENT = {"SELECT", "IGNORE", "LAST_INSERT_ID", "ROW_COUNT", "FOUND_ROWS", "RETURNING"}


class TableName(NamedTuple):
    #: Empty for the sink's own.
    database: str
    name: str


def nth_column(number: int) -> str:
    """Stands for the name where an INSERT lists no columns. No real name ends in a space."""
    return f"{number} "


class Feed(NamedTuple):
    """A parameter's way into a column of the statement's table."""

    column: str
    #: The column gets the parameter itself, as opposed to a sum with it.
    direct: bool


class Statement:
    def __init__(self, tokens: Sequence[Token]) -> None:
        """Raises ValueError with the reason for a refusal."""
        self.tokens = tokens
        self._words = [token.keyword for token in tokens]
        self._refuse_unsafe()
        self.parameters = [at for at, token in enumerate(tokens) if token.kind == "parameter"]
        #: The one table that a plain INSERT, REPLACE or UPDATE writes.
        self.table: TableName | None = None
        #: By the parameter's place.
        self.feeds: dict[int, Feed] = {}
        #: The parentheses after VALUES, if more of them can be added for the same effect as repeating the statement.
        self.row: range | None = None
        #: Parameters after the row that equal VALUES(column), given that no trigger changes the row.
        self.echoes: dict[int, Feed] = {}
        self._read_target()

    @property
    def variables(self) -> set[str]:
        return {token.text for token in self.tokens if token.kind == "variable" and token.text[1] != "@"}

    @property
    def possible_tables(self) -> set[TableName]:
        """Names that a writing statement has where a table can stand."""
        places = (at for at, token in enumerate(self.tokens) if token.name and self._words[at - 1] in _BEFORE_A_TABLE)
        return set(map(self._table_at, places)) if self._words[0] in _WRITES else set()

    def calculates_with(self, at: int) -> bool:
        return any(word in _ARITHMETIC for word in self._words[at - 1 : at + 2])

    def text(self, span: range | None = None, parameter: str = "?") -> str:
        chosen = (self.tokens[at] for at in (range(len(self.tokens)) if span is None else span))
        return "".join(" " * t.spaced + (parameter if t.kind == "parameter" else t.text) for t in chosen)

    def _refuse_unsafe(self) -> None:
        tokens, words = self.tokens, self._words
        if words[0] not in _VERBS:
            raise ValueError(
                f"{tokens[0].text[:30]} can commit implicitly or end the transaction, which would part an effect from "
                f"its id. Use {', '.join(_VERBS[:-1])} or {_VERBS[-1]}, and make tables beforehand"
            )
        if words[0] == "SET":
            for item in items(tokens, range(1, len(tokens))):
                if not item or tokens[item.start].text not in self.variables:
                    raise ValueError(
                        "SET can only set @variables here: a setting can commit implicitly, and would last"
                    )
        if any(first == "INTO" and second in ("OUTFILE", "DUMPFILE") for first, second in pairwise(words)):
            raise ValueError("a file is not written as part of the transaction. Write to a table")
        if "?" in words or "@" in words:
            raise ValueError("write parameters as :name, after the payload's field, and variables as @name")

    def _word(self, at: int) -> str:
        return self._words[at] if at < len(self._words) else ""

    def _table_at(self, at: int) -> TableName:
        if self._word(at + 1) == "." and at + 2 < len(self.tokens):
            return TableName(self.tokens[at].name, self.tokens[at + 2].name)
        return TableName("", self.tokens[at].name)

    def _read_target(self) -> None:
        at = 1
        while self._word(at) in _MODIFIERS:
            at += 1
        if self._words[0] not in ("INSERT", "REPLACE", "UPDATE") or at >= len(self.tokens):
            return
        self.table = self._table_at(at)
        outer = list(outermost(self.tokens, range(at + (3 if self.table.database else 1), len(self.tokens))))
        outline = [self._words[place] for place in outer]
        if "SET" in outline[:3] and outline[0] != ",":
            self._read_assignments(outer[outline.index("SET")] + 1)
        updates = next((place + 1 for place in outer if self._words[place - 1 : place + 1] == ["KEY", "UPDATE"]), None)
        sums = self._read_assignments(updates) if updates else []
        columns = None
        if outline[:2] == ["(", ")"]:
            listed = items(self.tokens, range(outer[0] + 1, outer[1]))
            columns, outer, outline = [self.tokens[one[-1]].name for one in listed if one], outer[2:], outline[2:]
        if outline[:1] == ["SELECT"]:
            stop = next((place for place in outer if self._words[place] in _AFTER_A_LIST), len(self.tokens))
            self._read_values(columns, range(outer[0] + 1, stop))
        elif outline[:3] in (["VALUES", "(", ")"], ["VALUE", "(", ")"]):
            self._read_rows(columns, outer, sums)

    def _read_rows(self, columns: list[str] | None, outer: list[int], sums: list[int]) -> None:
        """`outer` starts at VALUES."""
        end = 0
        while [self._words[at] for at in outer[end + 1 : end + 3]] == ["(", ")"]:
            self._read_values(columns, range(outer[end + 1] + 1, outer[end + 2]))
            end += 3
            if end == len(outer) or self._words[outer[end]] != ",":
                break
        if not (self.variables or _PER_STATEMENT.intersection(self._words) or (end > 3 and sums)):
            self._read_echoes(range(outer[1], outer[end - 1] + 1), sums)

    def _read_values(self, columns: list[str] | None, span: range) -> None:
        values = items(self.tokens, span)
        # After a * the places no longer match the columns.
        if not any(value and self._words[value[-1]] == "*" for value in values):
            for column, value in zip(columns or map(nth_column, range(len(values))), values, strict=False):
                self._note_feeds(column, value)

    def _read_assignments(self, start: int) -> list[int]:
        """Returns the places of the parameters that feed a column."""
        outer = outermost(self.tokens, range(start, len(self.tokens)))
        stop = next((at for at in outer if self._words[at] in (*_AFTER_A_LIST, "AS")), len(self.tokens))
        for item in items(self.tokens, range(start, stop)):
            if equals := next((at for at in item if self._words[at] in ("=", ":=")), None):
                self._note_feeds(self.tokens[equals - 1].name, range(equals + 1, item.stop))
        return [at for at in self.feeds if start <= at < stop]

    def _note_feeds(self, column: str, value: range) -> None:
        outer = list(outermost(self.tokens, value))
        signs = {self._words[at] for at in outer if self.tokens[at].kind == "sign"}
        is_sum = signs & {"+", "-"} and signs <= {"+", "-", ".", "(", ")"}
        if len(value) == 1 or (is_sum and not {"CASE", "DIV", "MOD", "INTERVAL"} & {self._words[at] for at in outer}):
            for at in outer:
                if self.tokens[at].kind == "parameter":
                    self.feeds[at] = Feed(column.lower(), len(value) == 1)

    def _read_echoes(self, row: range, sums: list[int]) -> None:
        inserted = {(feed.column, self.tokens[at].path) for at, feed in self.feeds.items() if at in row and feed.direct}
        echoes = {at: self.feeds[at] for at in sums if (self.feeds[at].column, self.tokens[at].path) in inserted}
        if all(at in row or at in echoes for at in self.parameters):
            self.row, self.echoes = row, echoes
