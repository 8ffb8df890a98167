"""The statements that make a table fit a shape. They add and widen, and never drop or narrow."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import msgspec

from lastword.model.values import EPOCH, clock_text
from lastword.target import adoption
from lastword.target.adoption import Mismatch
from lastword.target.bookkeeping import FORMAT
from lastword.target.catalog import Column, TableDescription, planned_column
from lastword.target.conversions import conversion
from lastword.target.literals import identifier, literal
from lastword.target.shape import Shape, Wanted, guessed_type
from lastword.target.sql_types import Incompatible, sql_type, widened

VERSION_COLUMN = "_lastword_version"
MAX_KEY_BYTES = 3072
_SHARD_BYTES = 256
# Debezium's spelling of a default that is a function, such as now(), and so is unknown.
_UNKNOWN_DEFAULTS = (EPOCH, EPOCH.date(), "00000000-0000-0000-0000-000000000000")


def version_column(table_id: int) -> str:
    """The comment names the table's tombstones and floors, and so keeps them with it through a RENAME."""
    comment = f"lastword format {FORMAT} table {table_id}"
    return f"{VERSION_COLUMN} BLOB NULL INVISIBLE COMMENT '{comment}'"


def table_id_of(table: TableDescription | None) -> int | None:
    column = table and table.columns.get(VERSION_COLUMN)
    found = column and re.fullmatch(r"lastword format \d+ table (\d+)", column.comment)
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Plan:
    shape: Shape
    is_mariadb: bool
    table_id: int

    def statements(self, table: TableDescription | None, adopted: Collection[str], definitions: str = "") -> list[str]:
        """`adopted` names the columns that have taken this source's values before; only those are widened.

        `definitions` is the table's SHOW CREATE TABLE. Raises CannotRun for a table that cannot be used as it is.
        """
        self._refuse_unknown_types(table)
        return [self._create()] if table is None else self._alter(table, adopted, definitions)

    @property
    def _collation(self) -> str:
        return "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"

    @property
    def _table(self) -> str:
        return identifier(self.shape.destination.table)

    def _create(self) -> str:
        shape = self.shape
        lines = [*self._key_definitions(), *self._other_definitions(()), version_column(self.table_id)]
        lines.append(f"PRIMARY KEY ({', '.join(map(identifier, shape.key_names))})")
        body = ",\n  ".join(lines)
        return f"CREATE TABLE {self._table} (\n  {body}\n) ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4"

    def _alter(self, table: TableDescription, adopted: Collection[str], definitions: str) -> list[str]:
        shape = self.shape
        key = [name.lower() for name in shape.key_names]
        if table.engine is not None:
            adoption.key_index(table, key)
        adoption.check_structure(table, key, {*shape.fed, *adopted})
        for name in key:
            if not any(wanted.name.lower() == name and wanted.is_uuid for wanted in shape.key):
                adoption.check_key_column(table.name, table.columns[name], self._collation)
        if shape.whole:
            adoption.check_unfed_columns(table, shape.fed)
        clauses = [f"ADD COLUMN {definition}" for definition in self._other_definitions(table.columns)]
        for wanted in (*shape.key, *shape.others):
            if (column := table.columns.get(wanted.name.lower())) and not column.generated:
                clauses += self._widening(wanted, column, column.name.lower() in adopted, definitions)
        if table_id_of(table) is None:
            clauses.append(
                f"{'MODIFY' if VERSION_COLUMN in table.columns else 'ADD'} COLUMN {version_column(self.table_id)}"
            )
        return [f"ALTER TABLE {self._table}\n  " + ",\n  ".join(clauses)] if clauses else []

    def _widening(self, wanted: Wanted, column: Column, adopted: bool, definitions: str) -> list[str]:
        # A `sink-type` is the user's own choice; each value is still checked.
        if wanted.kind is None or (wanted.sink_type and column.family == wanted.kind.family):
            return []
        place = f"column {column.name} of table {self.shape.destination.table} is {column.type}"
        natural = sql_type(wanted.kind, None, self._collation).split(" CHARACTER")[0]
        try:
            wider = widened(wanted.kind, column, self.shape.from_mysql)
        except Incompatible:
            both = "LONGBLOB" if wanted.kind.family in ("binary", "geometry") else "LONGTEXT"
            raise Mismatch(
                f"{place}, and the source now sends {natural}, which it cannot hold. Convert the column, for example "
                f"with: ALTER TABLE {self._table} MODIFY {identifier(column.name)} {both if adopted else natural};"
            ) from None
        if wider is None or wanted.sink_type:
            return []
        # MODIFY forgets whatever it is not told again: NOT NULL, the default, the comment.
        name = identifier(column.name)
        kept = re.search(rf"^  {re.escape(name)} {re.escape(column.type)}(.*?),?$", definitions, re.MULTILINE)
        traits = kept[1] if kept else ""
        if column.family in ("time", "datetime"):
            traits = re.sub(r"(?i)(current_timestamp)(\(\d?\))?", rf"\1({planned_column('', wider).scale})", traits)
        clause = f"MODIFY {name} {wider}{traits}"
        if not adopted:
            raise Mismatch(f"{place}, narrower than the source's {natural}. Run: ALTER TABLE {self._table} {clause};")
        return [clause]

    def _key_definitions(self) -> list[str]:
        shape = self.shape
        kinds = [wanted.kind or guessed_type(wanted.sample) for wanted in shape.key]
        open_ended = [kind for kind in kinds if kind and kind.family in ("text", "json", "binary") and not kind.size]
        fixed = sum(kind.size * 4 if kind and kind.family == "text" else 32 for kind in kinds if kind not in open_ended)
        lines = []
        if shard_column := shape.destination.route.shard_column:
            fixed += _SHARD_BYTES
            text = f"VARCHAR({_SHARD_BYTES // 4}) CHARACTER SET utf8mb4 COLLATE {self._collation}"
            lines.append(f"{identifier(shard_column)} {text} NOT NULL")
        share = (MAX_KEY_BYTES - fixed) // max(len(open_ended), 1)
        for wanted in shape.key:
            chosen = self._type(wanted, share)
            if planned_column("", chosen).family == "text" and "COLLATE" not in chosen.upper():
                chosen += f" CHARACTER SET utf8mb4 COLLATE {self._collation}"
            lines.append(f"{identifier(wanted.name)} {chosen} NOT NULL")
        return lines

    def _other_definitions(self, present: Collection[str]) -> list[str]:
        # All are nullable: an unchanged TOAST value may arrive after its row, and a column may be dropped later.
        lines = [
            f"{identifier(wanted.name)} {(chosen := self._type(wanted, None))} NULL{self._default(wanted, chosen)}"
            for wanted in self.shape.others
            if wanted.name.lower() not in present and (wanted.kind or wanted.sink_type or wanted.sample is not None)
        ]
        if (flag := self.shape.destination.route.soft_delete) and flag.lower() not in present:
            lines.append(f"{identifier(flag)} BOOLEAN NOT NULL DEFAULT FALSE")
        return lines

    def _type(self, wanted: Wanted, key_bytes: int | None) -> str:
        kind = wanted.kind or guessed_type(wanted.sample)
        return wanted.sink_type or (sql_type(kind, key_bytes, self._collation) if kind else "LONGTEXT")

    def _default(self, wanted: Wanted, chosen: str) -> str:
        """The source's default is what its old rows got when the column was added."""
        if wanted.field is None or wanted.field.default is None:
            return ""
        column = planned_column(wanted.name, chosen)
        converting = conversion(wanted.kind, column, self.shape.from_mysql, False)
        try:
            value: Any = msgspec.convert(wanted.field.default, converting.wire)
            for step in converting.steps:
                value = step(value)
        except (ValueError, ArithmeticError, TypeError):
            return ""
        if value in _UNKNOWN_DEFAULTS or value == clock_text(timedelta()) or column.family == "geometry":
            return ""
        if column.family in ("text", "json"):
            return f" DEFAULT (CONVERT({literal(value.encode()).decode()} USING utf8mb4))"
        text = literal(str(value) if isinstance(value, date) else value).decode()
        return f" DEFAULT ({text})" if column.family == "binary" else f" DEFAULT {text}"

    def _refuse_unknown_types(self, table: TableDescription | None) -> None:
        shape = self.shape
        present = table.columns if table else {}
        unknown = [
            wanted
            for wanted in (*(shape.key if table is None else ()), *shape.others)
            if not (wanted.kind or wanted.sink_type or wanted.name.lower() in present)
        ]
        if shape.layout.plain_values or not (asked := [w.member for w in unknown if w.sample is not None]):
            return
        additions = ", ".join(f"ADD COLUMN {identifier(w.name)} {self._type(w, None)}" for w in unknown)
        guess = f"ALTER TABLE {self._table} {additions}" if table else self._create()
        raise Mismatch(
            f"topic {shape.layout.topic} has no schemas, so the types of {', '.join(asked)} are unknown: a string may "
            "be a decimal in base64, whose scale is needed, and an integer may be a date. Declare them under "
            "`columns` on the topic's route, such as `price: decimal(12,2)`, or make the columns yourself with the "
            f"source's types and scales. Taking the values at their word gives:\n{guess};"
        )
