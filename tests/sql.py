"""Plain SQL, for a test that looks into the database or tampers with it."""

from sqlalchemy import bindparam, text


def run_sql(db, statement, *values):
    """Gives the rows, if there are any. Each `?` takes the next value, and the one in `IN ?` a list."""
    first, *rest = statement.split("?")
    named = first + "".join(f":p{number}{part}" for number, part in enumerate(rest))
    bound = [bindparam(f"p{number}", each, expanding=isinstance(each, list)) for number, each in enumerate(values)]
    db.flush()
    result = db.connection.execute(text(named).bindparams(*bound))
    return list(map(tuple, result)) if result.returns_rows else []


def sql_value(db, statement, *values):
    """The first column of the first row, or `None`."""
    return next((row[0] for row in run_sql(db, statement, *values)), None)
