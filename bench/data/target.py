"""The target tables: created alike for every contender, and checked against the history."""

import zlib
from typing import Any

import numpy as np

from bench.data import orders
from bench.data.history import History, Numbers, chunks
from lastword.local import MySQLAddress

ABSENT = -1
CHECKSUM = f"CRC32({orders.TEXT_OF_ROW})"


class Target:
    def __init__(self, mysql: MySQLAddress, database: str, history: History) -> None:
        self.mysql = mysql
        self.database = database
        self.history = history
        self.dataset = history.dataset
        self._expected = self._checksums_by_key()
        self._connection = mysql.connect()

    def close(self) -> None:
        self._connection.close()

    def query(self, statement: str) -> tuple[tuple[Any, ...], ...]:
        with self._connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()

    def create_empty(self) -> None:
        self.query(f"DROP DATABASE IF EXISTS {self.database}")
        self.query(f"CREATE DATABASE {self.database}")
        columns = ", ".join(f"{name} {definition}" for name, definition in orders.COLUMNS.items())
        for table in self.dataset.tables:
            self.query(f"CREATE TABLE {self.database}.{table} ({columns})")

    def correct_among(self, keys: Numbers) -> set[int]:
        """The given keys of the first table whose rows are in their final state."""
        listed = ",".join(map(str, keys.tolist()))
        rows = self.query(f"SELECT id, {CHECKSUM} FROM {self.database}.{self.dataset.tables[0]} WHERE id IN ({listed})")
        return {key for key, checksum in rows if self._expected[key] == checksum}

    def is_correct(self) -> bool:
        expected = self._expected[self._expected != ABSENT]
        totals = self._from_each_table(f"COUNT(*), IFNULL(SUM({CHECKSUM}), 0)")
        return bool(totals.sum(axis=0).tolist() == [len(expected), expected.sum()])

    def count_wrong_rows(self) -> int:
        """Rows that are stale, missing or should be gone."""
        if self.is_correct():
            return 0
        rows = self._from_each_table(f"id, {CHECKSUM}")
        found = np.full_like(self._expected, ABSENT)
        found[rows[:, 0]] = rows[:, 1]
        return int((found != self._expected).sum())

    def rows_written(self) -> int:
        """The server's count of changed rows, a contender's own bookkeeping included."""
        names = "'Innodb_rows_inserted', 'Innodb_rows_updated', 'Innodb_rows_deleted'"
        return sum(int(count) for _, count in self.query(f"SHOW GLOBAL STATUS WHERE Variable_name IN ({names})"))

    def table_write_calls(self) -> int:
        """Attempts to change a row of the target tables. An upsert of an existing row counts twice."""
        [(count,)] = self.query(
            "SELECT IFNULL(SUM(count_write), 0) FROM performance_schema.table_io_waits_summary_by_table"
            f" WHERE object_schema = '{self.database}' AND object_name LIKE 'orders%'"
        )
        return int(count)

    def _from_each_table(self, two_columns: str) -> Numbers:
        selects = (f"SELECT {two_columns} FROM {self.database}.{table}" for table in self.dataset.tables)
        return np.array(self.query(" UNION ALL ".join(selects)), dtype=np.int64).reshape(-1, 2)

    def _checksums_by_key(self) -> Numbers:
        checksums = np.full(self.dataset.keys + 1, ABSENT)
        for events in chunks(self.history.survivors):
            keys = self.history.key[events]
            checksums[keys] = [zlib.crc32(text) for text in orders.as_text(keys, events)]
        return checksums
