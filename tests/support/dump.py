"""A logical backup of a scratch database, as statements. The MySQL server's package has no mysqldump."""


def dump(target, tables=()):
    return [statement for table in tables or sorted(target.tables()) for statement in _dump_table(target, table)]


def restore(target, statements):
    for statement in statements:
        target.query(statement)


def _dump_table(target, table):
    columns = ", ".join(f"`{name}`" for name, *_ in target.query(f"SHOW COLUMNS FROM {table}"))
    yield f"DROP TABLE IF EXISTS {table}"
    yield target.query(f"SHOW CREATE TABLE {table}")[0][1]
    with target.server.connect() as connection:
        for row in target.query(f"SELECT {columns} FROM {table}"):
            values = (f"x'{value.hex()}'" if isinstance(value, bytes) else connection.escape(value) for value in row)
            yield f"INSERT INTO {table} ({columns}) VALUES ({', '.join(values)})"
