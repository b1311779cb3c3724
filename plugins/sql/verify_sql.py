"""A `command` verifier for text-to-SQL: a query is right if it returns the same rows as the gold query.

The row's `answer` is the gold query, and its `database` column is the SQL that creates and fills the tables.
The policy's query may only read, and has a budget of work rather than of time, so verdicts do not depend on load.
"""

import json
import re
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from typing import Any

MAX_ROWS = 10_000
MAX_VALUE_BYTES = 10_000
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def find_query(completion: str) -> str | None:
    """The last fenced block outside `<think>`, or else the text from a line that starts a query."""
    visible = completion.rsplit("</think>", 1)[-1].split("<think>")[0]
    blocks = re.findall(r"```(?:sql(?:ite)?)?(.*?)```", visible, re.DOTALL | re.IGNORECASE)
    bare = re.search(r"^(?:answer:)?[ \t]*((?:select|with)\b[^;]*)", visible, re.MULTILINE | re.IGNORECASE)
    query = blocks[-1] if blocks else bare[1] if bare else ""
    return query.strip() or None


def run(database: sqlite3.Connection, query: str, max_steps: int) -> list[Any]:
    """The query's rows. Raises `sqlite3.Error` if it is invalid, writes, or is too costly."""
    database.set_progress_handler(lambda: 1, max_steps)
    cursor = database.execute(query)
    rows = cursor.fetchmany(MAX_ROWS + 1)
    if cursor.description is None or len(rows) > MAX_ROWS:
        raise sqlite3.DataError(f"it is not a query of at most {MAX_ROWS} rows")
    return rows


def verify(rollout: dict[str, Any], max_steps: int) -> dict[str, Any]:
    script = rollout["columns"].get("database")
    if not isinstance(script, str):
        return {"error": "the row has no `database` column of SQL"}
    with closing(sqlite3.connect(":memory:")) as database:
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        try:
            database.executescript(script)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
            )
            expected = run(database, rollout["answer"], max_steps)
        except (sqlite3.Error, ValueError) as error:
            return {"verdict": "bad_gold", "reason": str(error)}
        query = find_query(rollout["completion"])
        if query is None:
            return {"verdict": "no_answer"}
        try:
            found = run(database, query, max_steps)
        except (sqlite3.Error, ValueError) as error:
            return {"verdict": "wrong", "extracted": query, "reason": str(error)}
    ordered = re.search(r"\border\s+by\b", rollout["answer"], re.IGNORECASE)
    same = found == expected if ordered else Counter(found) == Counter(expected)
    return {"verdict": "correct" if same else "wrong", "extracted": query}


def main() -> None:
    with open(3, "w") as replies:
        for line in sys.stdin.buffer:
            request = json.loads(line)
            max_steps = request["params"].get("max_steps", 1_000_000)
            results = [verify(rollout, max_steps) for rollout in request["rollouts"]]
            print(json.dumps({"id": request["id"], "results": results}), file=replies, flush=True)


if __name__ == "__main__":
    main()
