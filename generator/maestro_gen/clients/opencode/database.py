"""Query OpenCode's database, which a running client may be using."""

import os
from contextlib import closing
from typing import Any
from urllib.parse import quote
lazy import sqlite3


def query_database(path: str, statement: str, *parameters: str) -> list[Any]:
    """Return the rows, with text as bytes, or raise OSError. Nothing is written, and no client is blocked.

    Even a read-only connection creates the write-ahead log's files, so without a log the file is opened as immutable.
    """
    options = "mode=ro&readonly_shm=1" if os.path.exists(f"{os.path.realpath(path)}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"file:{quote(os.fsencode(path))}?{options}", uri=True)) as connection:
            connection.text_factory = bytes
            return connection.execute(statement, parameters).fetchall()
    except sqlite3.Error as error:
        raise OSError(error) from None
