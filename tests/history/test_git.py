import pytest

from opendot.errors import Conflict
from tests.trees import act, make, sh, walk

LOOK = (
    "git rev-parse HEAD; git symbolic-ref HEAD; git for-each-ref; git ls-files -s; git stash list; git reflog"
)


@pytest.fixture
def repository(ws):
    sh(
        ws.root,
        """git init -q; echo ignored > .gitignore
        for name in a b c; do echo $name > $name; git add .; git commit -qm $name; done
        git checkout -qb side HEAD~2; echo s > s; git add s; git commit -qm side; git checkout -q main
        echo stashed >> a; git stash -q
        echo staged >> b; git add b; echo unstaged >> c; echo new > untracked; echo i > ignored""",
    )
    return ws


def look(root):
    return sh(root, f"git fsck --no-dangling 2>&1; {LOOK}"), walk(root, without=[".git"])


@pytest.mark.parametrize(
    "script",
    [
        "git reset --hard HEAD~1",
        "git commit -am work",
        "git checkout -b feature/x",
        "git stash",
        "git stash drop",
        "git rebase --autostash side",
        "git clean -fdx",
        "git branch -D side; git reflog expire --expire=now --all; git gc --prune=now",
        "git update-index --index-version 4; git add -A",
        "rm -rf .git; git init; git add .; git commit -m anew",
    ],
)
def test_head_refs_index_stash_and_files_return(repository, script):
    before = look(repository.root)
    act(repository, script)
    after = look(repository.root)
    repository.undo()
    assert look(repository.root) == before
    repository.redo()
    assert look(repository.root) == after


def test_a_deleted_repository_returns(repository):
    before = walk(repository.root)
    act(repository, "rm -rf .git")
    repository.undo()
    assert walk(repository.root) == before
    repository.redo()
    assert not (repository.root / ".git").exists()


def test_undo_of_an_edit_leaves_what_the_user_committed_and_staged(repository):
    repository.write("a", b"agent")
    sh(repository.root, "git commit -qm mine; git add c")
    history = sh(repository.root, LOOK)
    repository.undo()
    assert sh(repository.root, LOOK) == history and (repository.root / "a").read_text() == "a\n"


@pytest.mark.parametrize("setup", ["true", "git update-index --index-version 4", "git add -N untracked"])
def test_a_refreshed_index_is_no_change_and_no_conflict(repository, setup):
    sh(repository.root, setup)
    before = look(repository.root)
    act(repository, "git commit -qm work b")
    index = (repository.root / ".git/index").read_bytes()
    assert act(repository, "touch -d 2001-01-01 a; git status; git diff").changes == ()
    assert (repository.root / ".git/index").read_bytes() != index
    sh(repository.root, "touch -d 2002-01-01 a; git status")
    assert repository.undo().actions == (1,)
    assert look(repository.root) == before


def test_a_refreshed_index_is_no_change_in_a_sha256_repository(ws):
    sh(ws.root, "git init -q --object-format=sha256; echo a > a; git add a; git commit -qm a")
    assert act(ws, "touch -d 2001-01-01 a; git status").changes == ()


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ("git commit -qam mine", "branch main has moved"),
        ("git checkout -qb other", "HEAD has moved"),
        ("git gc -q --prune=now", "packed"),
        ("touch .git/index.lock", "git is running"),
    ],
)
def test_refs_that_moved_since_are_a_conflict_in_gits_terms(repository, user, words):
    before = look(repository.root)[0].split("HEAD@")[0]
    act(repository, "git commit -qm work")
    sh(repository.root, user)
    theirs = walk(repository.root)
    with pytest.raises(Conflict, match=words):
        repository.undo()
    assert walk(repository.root) == theirs
    history = look(repository.root)
    repository.undo(force=True)
    assert look(repository.root)[0].startswith(before[:40])
    repository.redo()
    assert look(repository.root) == history


def test_objects_that_the_user_pruned_since_come_back_with_the_index_that_needs_them(repository):
    before = look(repository.root)
    act(repository, "git reset -q")
    sh(repository.root, "git prune; git tag mine; git update-ref refs/remotes/origin/main HEAD")
    repository.undo()
    sh(repository.root, "git tag -d mine; git update-ref -d refs/remotes/origin/main")
    assert look(repository.root) == before


def test_a_repository_that_the_agent_made_goes_whole_unless_the_user_committed_to_it(ws):
    make(ws.root, {"a": "a"})
    act(ws, "git init -q")
    sh(ws.root, "git status; touch .git/FETCH_HEAD")
    ws.undo()
    assert list(walk(ws.root)) == ["a"]
    ws.redo()
    sh(ws.root, "git add a; git commit -qm mine")
    with pytest.raises(Conflict):
        ws.undo()


def test_a_deleted_repository_is_not_mixed_into_a_new_one(repository):
    act(repository, "rm -rf .git")
    sh(repository.root, "git init -q -b trunk; git add a; git commit -qm mine")
    with pytest.raises(Conflict):
        repository.undo()


def test_work_in_a_submodule_and_a_nested_repository_reverts(repository, tmp_path):
    root = repository.root
    for folder in (tmp_path / "library", root / "nested"):
        make(folder, {"file": "one"})
        sh(folder, "git init -q; git add .; git commit -qm one")
    sh(root, f"git -c protocol.file.allow=always submodule add -q {tmp_path}/library vendor/sub")
    before = [look(root / name) for name in (".", "nested", "vendor/sub")]
    act(repository, "for d in nested vendor/sub; do (cd $d; echo two > file; git commit -qam two); done")
    repository.undo()
    assert [look(root / name) for name in (".", "nested", "vendor/sub")] == before
    assert sh(root / "vendor/sub", "git fsck --no-reflogs").startswith("dangling commit")


def test_undo_of_a_tag_is_not_blocked_by_later_commits(repository):
    act(repository, "git tag v1")
    sh(repository.root, "git commit -qm mine")
    repository.undo()
    assert sh(repository.root, "git tag; git log -1 --format=%s") == "mine\n"


def test_objects_stay_in_a_repository_under_another_name(ws):
    sh(
        ws.root,
        """git init -q seed; git -C seed commit -qm first --allow-empty; git clone -q --bare seed .bare
        git -C .bare worktree add -q ../w main; git -C .bare worktree add -qb mine ../m""",
    )
    act(ws, "cd w; echo 2 > b; git add b; git commit -qm agent")
    sh(ws.root / "m", "git merge -q main; git commit -qm mine --allow-empty")
    ws.undo()
    assert sh(ws.root / "m", "git fsck --no-dangling; git log --format=%s") == "mine\nagent\nfirst\n"
