"""The classifier against bash itself, and against text that is not a command at all."""

import random
import re
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from opendot.guard.bash.walk import classify
from tests.guard.scene import BUBBLEWRAP
from tests.guard.test_commands import ESCAPING, HARMLESS

# `m` only records its arguments. These scripts name no path, and run with no programs on PATH.
WORDS = [
    *(
        "a",
        "'b c'",
        '"d $v"',
        "$v",
        "${v:-e}",
        "${v%q}",
        r"f\ g",
        r"$'h\ti'",
        "{j,k}l",
        "n{1..2}",
        '""',
        "o#p",
    ),
    *(
        "r\\\ns",
        '"$(@)"',
        "$(@)",
        "`m t`",
        '"`m u`"',
        "${w:-$(@)}",
        "<(@)",
        "$((1+2))",
        '"$@"',
        "\\$v",
        "'\"'",
    ),
]
SHAPES = [
    *(
        "m ~ ~",
        "m ~",
        "\\m ~",
        "v=~; m $v",
        "@; @",
        "@\n@",
        "@ && @",
        "@ || @",
        "@ | @",
        "( @ )",
        "{ @; }",
        "! m ~",
    ),
    *("if @; then @; else @; fi", "for v in ~ ~; do @; done", "while @; do @; break; done", "m ~ # ~\nm"),
    *("case ~ in a|b) @;; *) @;; esac", "f() { m ~ $1; }; f ~", "m <<E\n$(m x) `m y`\nE\nm ~", "m <<< ~"),
    *("m <<'E' && m ~\n$(m x)\nE\nm", "eval 'm z' $v", "[[ ~ == a ]] || @", "m 2>&1 ~", "time m ~"),
]
NOISE = ["'", '"', "\\", "`", "$", "(", ")", "{", "}", "#", "\n", " ", ";", "\\\n", "\r", "|", "=", "["]


def script(chance, depth=3):
    shape = chance.choice(SHAPES if depth else SHAPES[:3])
    words = WORDS if depth else WORDS[:13]
    shape = "".join(
        chance.choice(words).replace("@)", "\1)") if mark == "~" else mark
        for mark in shape.replace("@", "\1")
    )
    return "".join(script(chance, depth - 1) if mark == "\1" else mark for mark in shape)


def mangled(chance, text):
    for _ in range(chance.randrange(3)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice([*NOISE, ""]) + text[at + chance.randrange(2) :]
    return text


def unseen(text, folder):
    """The calls of `m` that bash makes and that the classifier neither saw nor said it could not follow."""
    for log in folder.glob("log.*"):
        log.unlink()
    recorder = '() { local IFS=$\'\\1\'; printf "%s\\0" "$#:$*" >> log.$BASHPID; }'
    environment = {"PATH": str(folder / "nothing"), "BASH_FUNC_m%%": recorder}
    command = [shutil.which("bash"), "-c", "ulimit -t 2\n" + text]
    subprocess.run(command, cwd=folder, env=environment, input=b"", capture_output=True, timeout=60)
    found = classify(text, cwd=str(folder), root=str(folder), home=str(folder), scratch=str(folder))
    if found.truncated or any(
        re.search("syntax|commands that are only known", effect.reason) for effect in found.effects
    ):
        return None
    calls = [part.words for part in found.parts if part.words]
    if any(not words[0].known for words in calls):
        return None
    seen = {f"{len(w) - 1}:" + "\1".join(word.text for word in w[1:]) for w in calls if w[0].text == "m"}
    open_ended = [w for w in calls if w[0].text == "m" and not all(word.known for word in w)]

    def fits(call, words):
        given = call.partition(":")[2].split("\1")
        fixed = next(at for at, word in enumerate(words[1:]) if not word.known)
        return given[:fixed] == [word.text for word in words[1 : fixed + 1]]

    made = b"".join(log.read_bytes() for log in folder.glob("log.*")).decode().split("\0")[:-1]
    return [call for call in made if call not in seen and not any(fits(call, words) for words in open_ended)]


@pytest.mark.parametrize("mangle", [False, True], ids=["well formed", "mangled"])
def test_every_call_that_bash_makes_is_seen(project, mangle):
    chance = random.Random(1)
    scripts = [script(chance, 2) for _ in range(300)]
    results = {text: unseen(text, project) for text in (mangled(chance, s) if mangle else s for s in scripts)}
    assert {text: calls for text, calls in results.items() if calls} == {}
    assert sum(calls == [] for calls in results.values()) > len(results) * (0.4 if mangle else 0.8)


FRAGMENTS = sorted({word for command in ESCAPING + HARMLESS for word in command.split(" ")} | set(NOISE))
TEXTS = st.one_of(
    st.text(st.characters(exclude_categories=())),
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map(" ".join),
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join),
)


@seed(1)
@settings(max_examples=1000, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(text=TEXTS, rule=TEXTS)
def test_any_text_gets_a_consistent_verdict(scene, text, rule):
    bare, fenced = scene(text), scene(text, BUBBLEWRAP)
    assert bare.verdict == "run" or bare.reasons
    assert bare.verdict != "run" or (fenced.verdict == "run" and not bare.escapes)
    assert not bare.rules or scene(text, allow=bare.rules).verdict == "run"
    assert scene(text, deny=[rule]).verdict != "run" or bare.verdict == "run"
    assert scene(f"rm -rf src\n{text}", yes=True, allow=[rule], deny=["rm -rf"]).verdict == "deny"


def test_a_megabyte_of_plain_data_runs(scene):
    data = "some text, and $5 more\n" * 50_000
    commands = [f"cat > big <<'EOF'\n{data}EOF", f"echo '{data}' > big", "echo " + "a" * 2**20]
    assert [scene(command, deny=["rm -rf", "*.env"]).verdict for command in commands] == ["run"] * 3


HUGE = {
    "chain": "ls; " * 2**18,
    "arguments": "ls " + "a " * 2**19,
    "subshells": "( " * 1000 + "ls" + " )" * 1000,
    "substitutions": "echo " + "$(" * 1000 + "ls" + ")" * 1000,
    "parameters": "echo " + "${a:-" * 1000 + "}" * 1000,
    "conditions": "if ls; then " * 1000 + "ls" + "; fi" * 1000,
    "wrappers": "env " * 1000 + "ls",
    "parentheses": "(" * 2**20,
    "recursion": "f() { f; f; }; f",
    "doubling": "a=aaaaaaaa; " + "a=$a$a; " * 1000 + "rm $a",
    "braces": "rm " + "{a,b}" * 1000,
    "loops": "for a in {1..99}; do " * 30 + "ls" + "; done" * 30,
}


@pytest.mark.parametrize("name", HUGE)
def test_a_command_past_the_limits_is_opaque_and_hides_nothing_from_a_deny_rule(scene, name):
    assert scene(HUGE[name]).verdict == "ask"
    assert scene(HUGE[name] + "\nrm -rf src", BUBBLEWRAP, yes=True, deny=["rm -rf"]).verdict == "deny"


def test_ten_thousand_arguments_are_each_judged(scene):
    names = " ".join(f"src/{number}.py" for number in range(10_000))
    assert scene(f"rm {names}", deny=["*.pem"]).verdict == "run"
    assert scene(f"rm {names} ../other/file", BUBBLEWRAP).verdict == "ask"


def test_a_glob_with_too_many_matches_hides_nothing_and_is_not_denied_for_its_size(scene):
    first = scene.write("wide/first.log")
    scene.write("wide/.env")
    for number in range(22_000):
        first.with_name(f"{number}.{'log' if number < 15_000 else 'txt'}").hardlink_to(first)
    reading = ["wc -l wide/*", "cd wide && cat *.log", 'for f in w*/*.txt; do wc -l "$f"; done']
    assert scene.not_judged("run", reading, BUBBLEWRAP, deny=["git push", ".env"]) == []
    assert scene("wc -l wide/*").verdict == "ask"
    for command, rule in (("python x.py wide/*", "first.log"), ("rm wide/*", "rm wide/first.log")):
        assert f"matches the deny rule `{rule}`" in scene(command, BUBBLEWRAP, deny=[rule]).reasons[0]
    asking = ["rm wide/*", "ls wide/*; git push", "ls wide/* wide/* wide/*; rm wide/first.*"]
    assert scene.not_judged("ask", asking, BUBBLEWRAP, skipped=lambda name: name == "wide/first.log") == []


def test_a_long_flat_chain_is_followed(scene):
    assert scene(" && ".join(["ls | cat"] * 1000)).verdict == "run"
