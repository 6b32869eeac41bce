import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from opendot.errors import Cancelled
from opendot.tools.search import index, survey
from opendot.workspace.caller import Caller


@pytest.fixture
def settled(monkeypatch):
    """Files count as settled as soon as they are written."""
    monkeypatch.setattr(survey, "_TIMESTAMP_GRAIN_NS", -(10**9))


@pytest.fixture
def hurried(monkeypatch):
    """A search waits for only two small files. Gives the work that goes on after it, to be called."""
    monkeypatch.setattr(index, "_WAITED_FOR", 2 * index._WORK_OF_A_FILE)
    monkeypatch.setattr(index, "_LIKELIEST", 2 * index._WORK_OF_A_FILE)
    later = []
    monkeypatch.setattr(index, "background", lambda work, name: later.append(work))
    return later


def indexed_words(model):
    with closing(sqlite3.connect(model.workspace.settings.data / "cache" / index.FILE_NAME)) as database:
        database.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, terms, row)")
        return {word for (word,) in database.execute("SELECT term FROM words")}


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
    files({f"f{number}": "text" for number in range(600)})
    progress = []
    assert index.update_index(model.workspace, lambda *step: progress.append(step)).updated == 600
    assert progress == [(512, 600), (600, 600)]
    files({"f1": "other text"})
    assert index.update_index(model.workspace) == index.Indexed(files=600, updated=1, waiting=0)


def test_an_interrupted_build_goes_on_where_it_stopped(model, files, settled):
    files({f"f{number}": "text" for number in range(600)})
    caller = Caller()
    with pytest.raises(Cancelled):
        index.update_index(model.workspace, lambda *_: caller.cancel.set(), caller=caller)
    assert index.update_index(model.workspace).updated == 600 - 512


def test_in_a_large_tree_the_likeliest_files_answer_first_and_the_rest_follow(model, files, settled, hurried):
    files(
        {"m": "parsed Queries", "parser": "x", **{f"{name}{n}": "filler" for name in "az" for n in range(4)}}
    )
    first, *_, note = model.ok("codebase_search", query="parsing a query").splitlines()
    assert first == "m:1: parsed Queries"
    assert note.startswith("[8 less likely files still to be indexed")
    hurried.pop()()
    assert len(model.ok("codebase_search", query="filler").splitlines()) == 8
    assert not hurried


def test_a_file_that_changes_while_it_waits_is_found_as_it_is_now(model, files, settled, hurried):
    files({"a": "walrus", "b": "walrus", "c": "stoat"})
    model.ok("codebase_search", query="walrus")
    files({"c": "badger"})
    hurried.pop()()
    assert model.ok("codebase_search", query="stoat badger") == "c:1: badger"


def test_indexing_stops_for_the_next_search_and_when_the_workspace_closes(model, files, settled, hurried):
    files({f"f{number}": "text" for number in range(8)})
    model.ok("codebase_search", query="text")
    model.ok("codebase_search", query="text")
    with pytest.raises(Cancelled):
        hurried[0]()
    model.workspace.close()
    with pytest.raises(Cancelled):
        hurried[1]()


def test_a_denied_file_stays_out_of_the_index_until_it_is_allowed(model_with, files, settled, hurried):
    files({"b": "stoat", **{f"{number}.env": "walrus" for number in range(5)}})
    denied = model_with(deny=("*.env",))
    assert denied.ok("codebase_search", query="walrus").startswith("No matches.")
    hurried.pop()()
    assert denied.ok("codebase_search", query="walrus") == "No matches."
    assert indexed_words(denied) == {"b", "stoat"}
    assert ".env:1: walrus" in model_with().ok("codebase_search", query="walrus")


@pytest.mark.parametrize("watched_from", [0, 10**9], ids=["watched", "scanned"])
def test_every_kind_of_change_shows_in_the_next_search(model, project, files, monkeypatch, watched_from):
    monkeypatch.setattr(survey, "_WORTH_WATCHING", watched_from)
    monkeypatch.setattr(survey, "_TIMESTAMP_GRAIN_NS", -(10**9))
    (project.parent / ".git").mkdir()
    outside = project.parent / "outside"

    def found():
        return {line.partition(":")[0] for line in model.ok("codebase_search", query="walrus").splitlines()}

    files({"a/x": "walrus", "b/y": "stoat", "c/z": "vole", "d/w": "shrew"})
    outside.hardlink_to(project / "d/w")
    assert found() == {"a/x"}
    files({"b/y": "a walrus", "b/new": "walrus"})
    (project / "a/x").unlink()
    assert found() == {"b/y", "b/new"}
    (project / "b").rename(project / "a/b")
    assert found() == {"a/b/y", "a/b/new"}
    files({"a/.gitignore": "new"})
    assert found() == {"a/b/y"}
    (project.parent / ".gitignore").write_text("y")
    outside.write_text("the walrus")
    assert found() == {"d/w"}
    outside.write_text("a mole")
    (project / "link").hardlink_to(project / "c/z")
    assert found() == {"No matches."}
    (project / "link").write_text("walrus")
    assert found() == {"link", "c/z"}


@pytest.mark.skipif(sys.platform != "linux", reason="the watcher is inotify")
def test_with_a_watcher_only_touched_folders_are_looked_at(model, files, settled, monkeypatch):
    monkeypatch.setattr(survey, "_WORTH_WATCHING", 0)
    files({"a/x": "walrus", "b/y": "stoat"})
    index.update_index(model.workspace)
    look, looked = survey._look, []
    monkeypatch.setattr(survey, "_look", lambda tree, path: looked.append(path) or look(tree, path))
    files({"b/y": "badger"})
    assert model.ok("codebase_search", query="badger") == "b/y:1: badger"
    assert looked == ["b"]


def test_the_index_of_an_earlier_release_is_removed(model, files):
    files({"a": "walrus"})
    earlier = model.workspace.settings.data / "cache" / "search-1.sqlite"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("another layout")
    assert model.ok("codebase_search", query="walrus") == "a:1: walrus"
    assert not earlier.exists()


def test_names_that_are_not_utf_8_and_the_last_passage_of_a_long_file_are_found(model, files, hurried):
    files({"caf\udce9/\udcff": "\n" * (index.FILE_SIZE_LIMIT - 6) + "walrus", "b": "stoat"})
    assert f":{index.FILE_SIZE_LIMIT - 5}: walrus" in model.ok("codebase_search", query="walrus")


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
