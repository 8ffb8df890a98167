"""A logical backup of a scratch database. The MySQL server's package has no mysqldump."""


def dump(target):
    return {table: _dump_table(target, table) for table in target.tables()}


def restore(target, tables):
    for table, (definition, columns, rows) in tables.items():
        with target.server.connect(target.database) as connection:
            cursor = connection.cursor()
            cursor.execute(f"DROP TABLE {table}")
            cursor.execute(definition)
            for row in rows:
                cursor.execute(f"INSERT INTO {table} ({columns}) VALUES %s", [row])


def _dump_table(target, table):
    columns = ", ".join(f"`{name}`" for name, *_ in target.query(f"SHOW COLUMNS FROM {table}"))
    return target.query(f"SHOW CREATE TABLE {table}")[0][1], columns, target.query(f"SELECT {columns} FROM {table}")
