"""Turns code and questions into words for SQLite's full-text search."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

TOKENIZER = "porter unicode61"
"""It splits at underscores and punctuation, folds case and accents, and reduces English words to stems."""

_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_FILLER = re.compile(r"a|an|and|are|do|does|for|how|in|is|it|of|on|or|the|to|what|where|which|with", re.I)
_MOST_TERMS = 32


def words(text: str) -> str:
    """`parseHTTPRequest` becomes `parse HTTP Request`. Lines stay lines."""
    text = _HUMP.sub(lambda hump: " " + hump[0], text)
    return text if text.isascii() else _UNSPACED_SCRIPT.sub(lambda sign: f" {sign[0]} ", text)


def match_expression(query: str) -> str:
    """Matches any word of the query, and ranks an identifier's parts higher when they come together.

    Every term is quoted, so nothing in the query is taken as syntax. Empty if it has no words.
    """
    names = re.findall(r"\w+", query)
    terms: list[str] = []
    for name in [name for name in names if not _FILLER.fullmatch(name)] or names:
        parts = words(name).replace("_", " ").split()
        terms += [" ".join(parts), *parts] if parts else []
    return " OR ".join(f'"{term}"' for term in list(dict.fromkeys(terms))[:_MOST_TERMS])


def stems(query: str) -> list[bytes]:
    """For each word of the query, how most of its forms begin, in lower case."""
    with closing(_table_of([match_expression(query).replace('" OR "', " ")])) as database:
        database.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(texts, row)")
        # The stem of "query" is "queri", and that of "filing" is "file".
        return [
            re.sub("(?<=...)[ei]$", "", stem).encode()
            for (stem,) in database.execute("SELECT term FROM stems")
        ]


def _table_of(texts: Sequence[str]) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE VIRTUAL TABLE texts USING fts5(body, tokenize='{TOKENIZER}')")
    database.executemany("INSERT INTO texts (rowid, body) VALUES (?, ?)", enumerate(map(words, texts)))
    return database


def rank(texts: Sequence[str], query: str) -> list[int]:
    """The indexes of the texts that match the query, best first."""
    expression = match_expression(query)
    if not expression:
        return []
    with closing(_table_of(texts)) as database:
        found = database.execute("SELECT rowid FROM texts(?) ORDER BY rank, rowid", (expression,))
        return [index for (index,) in found]
