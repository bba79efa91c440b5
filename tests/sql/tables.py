"""Making a table of one column, and asking which of its rows a condition selects."""

from datetime import date

import sqlalchemy as sa

from keepwarm.sql import to_sql

TYPES = {"age": int, "name": str, "born": date, "data": dict}


def fill(connection, sql_type, values, name="v", **options):
    columns = [sa.Column("id", sa.Integer, primary_key=True), sa.Column(name, sql_type, **options)]
    table = sa.Table("things", sa.MetaData(), *columns)
    table.create(connection)
    connection.execute(table.insert(), [{"id": i, name: v} for i, v in enumerate(values)])
    return table


def selected(connection, table, condition):
    return set(connection.scalars(sa.select(table.c.id).where(condition)))


def selected_by_text(connection, table, predicate, columns):
    """The same through the driver alone."""
    text, parameters = to_sql(predicate, columns, connection.dialect.name)
    driver = connection.connection.driver_connection
    found = driver.execute(f"SELECT id FROM {table.name} WHERE {text}", parameters)
    return {number for (number,) in found}
