"""Refuses an existing table that would break a promise, with the SQL that mends it."""

from collections.abc import Collection, Sequence

from lastword.errors import CannotRun
from lastword.target.catalog import Column, TableDescription, UniqueIndex
from lastword.target.literals import identifier


class Mismatch(CannotRun):
    """The messages do not fit the table. Once the table is in use, such messages become dead letters instead."""


def key_index(table: TableDescription, key: Collection[str]) -> UniqueIndex:
    """The unique index on exactly the source's key. `key` is in lower case."""
    for index in table.unique_indexes:
        if set(index.columns) == set(key) and not index.partial:
            return index
    has_primary = any(index.name == "PRIMARY" for index in table.unique_indexes)
    columns = ", ".join(map(identifier, key))
    raise Mismatch(
        f"the messages for table {table.name} have the key ({', '.join(key)}), and the table has no such key. Set "
        f"`key` on the route, or run: ALTER TABLE {identifier(table.name)} "
        f"{'DROP PRIMARY KEY, ' * has_primary}ADD PRIMARY KEY ({columns});"
    )


def check_structure(table: TableDescription, key: Sequence[str], fed: Collection[str]) -> None:
    """`fed` names the columns that messages write, in lower case."""
    name = identifier(table.name)
    if table.engine is None:
        raise CannotRun(f"{table.name} is a view. Route the topic to a table with `sink-table`.")
    if table.engine != "InnoDB":
        raise CannotRun(
            f"table {table.name} uses {table.engine}, which has no transactions, so a crash could lose changes. "
            f"Run: ALTER TABLE {name} ENGINE=InnoDB;"
        )
    for index in table.unique_indexes:
        columns = [table.columns[column] for column in index.columns if column]
        numbered = any(column.auto_increment and column.name.lower() not in fed for column in columns)
        if not numbered and (index.partial or not set(key) <= set(index.columns)):
            plain = f", ADD INDEX {identifier(index.name)} ({', '.join(identifier(c.name) for c in columns)})"
            mend = f"DROP INDEX {identifier(index.name)}" + plain * (bool(columns) and index.name != "PRIMARY")
            raise CannotRun(
                f"table {table.name} has the unique index {index.name} besides its key. Rows converge one by one, "
                f"so two that swap a value would reject each other for ever. Run: ALTER TABLE {name} {mend};"
            )


def check_key_column(table: str, column: Column, exact_collation: str) -> None:
    exact = (column.collation or "").endswith(("_0900_bin", "_nopad_bin"))
    if column.family == "text" and column.base not in ("enum", "set", "uuid") and not (exact and column.base != "char"):
        raise Mismatch(
            f"key column {column.name} of table {table} is a {column.type} with the collation {column.collation}, "
            "which takes keys that differ in case, accents or trailing spaces for one row. Run: "
            f"ALTER TABLE {identifier(table)} MODIFY {identifier(column.name)} VARCHAR({(*column.numbers, 255)[0]}) "
            f"CHARACTER SET utf8mb4 COLLATE {exact_collation} NOT NULL;"
        )


def check_unfed_columns(table: TableDescription, fed: Collection[str]) -> None:
    for name, column in table.columns.items():
        if column.required and name not in fed:
            raise Mismatch(
                f"column {column.name} of table {table.name} is NOT NULL with no default, and the messages do not "
                f"have it. Run: ALTER TABLE {identifier(table.name)} MODIFY {identifier(column.name)} {column.type};"
            )
