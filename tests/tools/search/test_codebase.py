import os
import shutil

import pytest

from opendot.errors import Cancelled
from opendot.tools.search import codebase, index
from opendot.workspace.caller import Caller


@pytest.fixture
def settled(monkeypatch):
    """Files count as settled as soon as they are written."""
    monkeypatch.setattr(index, "_TIMESTAMP_GRAIN_NS", -(10**9))


@pytest.mark.parametrize(
    "query", ["parse http headers", "parse_http_header", "parseHTTPHeader", "where are headers parsed?"]
)
def test_identifiers_are_found_by_their_parts_and_the_best_line_comes_first(model, files, query):
    code = "pass\n" * 57 + "def parseHTTPHeader(raw):\n"
    files({"net.py": code, "other.py": "header = 1\n", **{f"n{n}": "filler" for n in range(6)}})
    assert model.ok("codebase_search", query=query).splitlines()[0] == "net.py:58: def parseHTTPHeader(raw):"


def test_file_names_and_unspaced_scripts_are_searchable(model, files):
    files({"billing/invoice.py": "x = 1\n", "doc.md": "これは検索の例です".encode("utf-16")})
    assert model.ok("codebase_search", query="invoice") == "billing/invoice.py:1: x = 1"
    assert model.ok("codebase_search", query="検索") == "doc.md:1: これは検索の例です"


def test_the_index_follows_edits_renames_and_deletions(model, project, files):
    files({"a": "walrus", "b": "walrus"})
    model.ok("codebase_search", query="walrus")
    times = (project / "a").stat()
    files({"a": "badger"})
    os.utime(project / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
    (project / "b").rename(project / "c")
    assert model.ok("codebase_search", query="walrus") == "c:1: walrus"
    assert model.ok("codebase_search", query="badger") == "a:1: badger"
    assert sorted(os.listdir(project)) == ["a", "c"]


def test_only_changed_files_are_indexed_again_and_progress_is_told(model, files, settled):
    files({f"f{number}": "text" for number in range(250)})
    progress = []
    assert index.update_index(model.workspace, lambda *step: progress.append(step)).updated == 250
    assert progress == [(200, 250), (250, 250)]
    files({"f1": "other text"})
    assert index.update_index(model.workspace) == index.Indexed(files=250, updated=1, waiting=0)


def test_an_interrupted_or_slow_build_goes_on_where_it_stopped(model, files, settled, monkeypatch):
    files({f"f{number}": "text" for number in range(450)})
    caller = Caller()
    with pytest.raises(Cancelled):
        index.update_index(model.workspace, lambda *_: caller.cancel.set(), caller=caller)
    monkeypatch.setattr(codebase, "INDEXING_SECONDS", 0)
    assert "50 files still to be indexed" in model.ok("codebase_search", query="text")


def test_a_file_denied_after_it_was_indexed_is_not_shown(model_with, files, settled):
    files({"a.env": "walrus", "b": "walrus"})
    assert "a.env" in model_with().ok("codebase_search", query="walrus")
    assert model_with(deny=("*.env",)).ok("codebase_search", query="walrus") == "b:1: walrus"


def test_a_damaged_or_deleted_index_is_rebuilt(model, files):
    files({"a": "walrus"})
    cache = model.workspace.settings.data / "cache"
    for harm in (lambda: (cache / index.FILE_NAME).write_text("junk" * 999), lambda: shutil.rmtree(cache)):
        assert model.ok("codebase_search", query="walrus") == "a:1: walrus"
        assert (cache / index.FILE_NAME).stat().st_mode & 0o077 == 0
        harm()
    assert model.ok("codebase_search", query="walrus") == "a:1: walrus"


def test_old_terms_do_not_come_back_when_the_index_starts_afresh(model, files, monkeypatch):
    monkeypatch.setattr(index, "_DEAD_PASSAGES_TOLERATED", 0)
    for word in ("walrus", "badger", "stoat", "vole", "shrew"):
        files({"a": word})
        assert model.ok("codebase_search", query=word) == f"a:1: {word}"
    assert model.ok("codebase_search", query="walrus badger stoat vole") == "No matches."


def test_a_query_is_words_and_never_syntax(model, files):
    files({"a": "walrus"})
    assert model.ok("codebase_search", query='body: "walrus* NEAR( NOT') == "a:1: walrus"
    assert "no words" in model.fails("codebase_search", query="(*)")
