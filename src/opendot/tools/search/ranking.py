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


def rank(texts: Sequence[str], query: str) -> list[int]:
    """The indexes of the texts that match the query, best first."""
    expression = match_expression(query)
    if not expression:
        return []
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE VIRTUAL TABLE texts USING fts5(body, tokenize='{TOKENIZER}')")
        database.executemany("INSERT INTO texts (rowid, body) VALUES (?, ?)", enumerate(map(words, texts)))
        found = database.execute("SELECT rowid FROM texts(?) ORDER BY rank, rowid", (expression,))
        return [index for (index,) in found]
