"""One program being examined, and the means to say what it does."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from opendot.guard.bash.state import Flow, State
from opendot.guard.disk import usable
from opendot.guard.findings import UNKNOWN, Effect, How, Kind, Part, Selection, Touch, Word, brief
from opendot.guard.programs.arguments import Arguments
from opendot.guard.suggestions import for_program, program_name

if TYPE_CHECKING:
    from opendot.guard.bash.walk import Walker

LOOPBACK = re.compile(
    r"(?:\w+://)?(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::\d*)?(?:[/?].*)?", re.S
)

_COST_OF_A_PATH = 200
"""In characters of the limit on text. Its word was counted already."""
_STREAMS = re.compile(r"/dev/(?:null|zero|full|u?random|tty|stdout|stderr|fd/(?:1|2|63))")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/(.*)", re.S)


class Call:
    def __init__(self, walker: "Walker", part: Part, state: State, stdin: Word) -> None:
        self.walker, self.part, self.state, self.stdin = walker, part, state, stdin
        self.disk = walker.disk
        self.name = os.path.basename(part.words[0].text) if part.words else ""
        self.args = part.words[1:]
        self.output = UNKNOWN

    def opaque(self, doing: str = "runs code", *, words: int = 1) -> None:
        """It does something that cannot be seen. `words` is how many of its words say which thing."""
        self._effect("opaque", doing, words)

    def escape(self, doing: str, *, words: int = 1, destructive: bool = False) -> None:
        self._effect("escape", doing, words, destructive)

    def signal(self) -> None:
        self._effect("signal", "signals other processes", 1)

    def loopback(self) -> None:
        self._effect("loopback", "talks to a server on this machine", 1)

    def unresolved(self, doing: str, subject: str | None = "", rule: str = "") -> None:
        """Something about how it is written cannot be followed. See `Effect.subject`."""
        reason = f"`{brief(self.part.source)}` {doing}"
        self.walker.findings.effects.append(Effect("opaque", reason, self.part, rule, subject=subject))

    def _effect(self, kind: Kind, doing: str, words: int, destructive: bool = False) -> None:
        named = []
        for word in (self.part.plain or self.part.words)[:words]:
            if not word.known:
                break
            named.append(word.text)
        label = " ".join([program_name(named[0]), *named[1:]]) if named else self.part.source
        effect = Effect(kind, f"{brief(label)} {doing}", self.part, for_program(named), destructive)
        self.walker.findings.effects.append(effect)
        self.part.code = (*(word.text for word in self.args), self.stdin.text) if self.name != "git" else ()

    def set_aside(self, words: Sequence[Word]) -> Sequence[Word]:
        """Notes arguments that use no path, whatever they look like, and gives them back."""
        self.part.aside += tuple(word.text for word in words if word.known)
        return words

    def overwrite(self, word: Word, suffixes: Iterable[str]) -> None:
        """The files that it writes beside `word`, such as a backup, named by adding one of these."""
        for suffix in filter(None, suffixes if word.known and not word.beneath else ()):
            self.touch("write", Word(word.text + suffix), follow=False)

    def require_known(self, arguments: Arguments | None = None) -> None:
        """For a program with options that write or run something: an unknown word could be one of them."""
        if not all(word.known for word in self.args) or (arguments and arguments.doubtful):
            self.unresolved("has an argument that is only known when it runs", None)

    def locate(self, word: Word, *, follow: bool = True) -> str | None:
        """The real path that a word names, if that can be told."""
        if not word.text.startswith("/") and self.state.cwd is None:
            return None
        return self.disk.resolve(os.path.join(self.state.cwd or "/", word.text), follow=follow)

    def touch(
        self,
        how: How,
        word: Word,
        beneath: Selection | None = None,
        *,
        follow: bool = True,
        redirect: bool = False,
    ) -> str | None:
        """Records a use of a path, and gives the real path unless it is a stream or cannot be told."""
        self.walker.spend(0, _COST_OF_A_PATH + len(word.text))
        looks = how in ("name", "list", "read")
        stream = _STREAMS.fullmatch(word.text) and (looks or (follow and how in ("write", "append")))
        if word.known and (stream or not word.text or (looks and word.text in ("-", "/dev/stdin"))):
            return None
        if redirect and (socket := _SOCKET.fullmatch(word.text)):
            local = word.known and LOOPBACK.fullmatch(socket[1])
            reason = f"the redirect to {brief(word.text)} uses the network"
            self.walker.findings.effects.append(
                Effect("loopback" if local else "escape", reason, self.part, subject=word.text)
            )
            return None
        path = self.locate(word, follow=follow or bool(word.beneath))
        through_links = word.beneath and word.beneath.links and follow and not looks
        sure = path and (word.known or (word.beneath and looks)) and not through_links
        if how not in ("name", "list") and not sure:
            verb = "reads" if looks else "changes"
            self.unresolved(f"{verb} a path that is only known when it runs", "" if redirect else None)
        if not usable(word.text) or not (word.text or word.beneath):
            return None
        spelled = os.path.normpath(os.path.join(self.state.cwd or self.walker.root, word.text))
        if not path or not (word.known or word.beneath):
            # A guess is still worth showing to the deny rules.
            self.walker.findings.touches.append(Touch("name", spelled, spelled, self.part))
            return None
        chosen = replace(word.beneath, whole=True) if word.beneath and beneath else word.beneath or beneath
        self.walker.findings.touches.append(Touch(how, path, spelled, self.part, chosen, redirect))
        if not looks and how != "git":
            self.disk.note_write(path)
            self.disk.removed |= how in ("remove", "adjust", "maybe")
            if how == "remove" and os.path.islink(path):
                self.disk.note_link(path, None)
        return path

    def mention(self, words: Iterable[Word]) -> None:
        """Arguments that may be paths, bare or as in `--file=x`, `@x` and `HEAD:x`."""
        for word in words:
            if len(word.text) < 1024 and "\n" not in word.text:
                tail = re.split("[=@:]", word.text)[-1]
                for text in {word.text, tail}:
                    if not text.startswith(("-", "//")):
                        self.touch("name", Word(text, word.known, word.beneath))

    def move_to(self, folder: Word) -> None:
        """For options such as `-C`."""
        self.touch("name", folder)
        self.state = self.state.moved(self.locate(folder) if folder.known and not folder.beneath else None)

    def run(self, words: Sequence[Word], stdin: Word | None = None) -> Flow:
        """Judges another program that this one starts."""
        own = self.part.words[: len(self.part.words) - len(words)]
        wrapped = self.part.words[len(own) :] == tuple(words)
        outer = (*self.part.outer, *(word.text for word in own)) if wrapped else ()
        part = Part(tuple(words), self.part.source, self.state.cwd, outer=outer, unsaved=self.part.unsaved)
        flow = self.walker.call(part, self.state, stdin or self.stdin)
        self.output = flow.output
        return flow

    def script(self, text: Word, state: State | None = None) -> Flow:
        """Judges shell text that this program runs."""
        if not text.known or text.beneath:
            self.opaque("runs commands that are only known when it runs")
        if not text.known and text.text[:1] in " \n":
            unseen = Part((UNKNOWN,), self.part.source, None, unsaved=self.part.unsaved)
            self.walker.findings.parts.append(unseen)
        flow = self.walker.text(text.text, state or self.state, Word(self.stdin.text, known=False))
        self.output = flow.output if text.known else UNKNOWN
        return flow


def split(text: str) -> list[Word]:
    """Words with quotes removed and nothing expanded, as xargs and `env -S` read them."""
    try:
        return [Word(word) for word in shlex.split(text)] if len(text) < 2**16 else [UNKNOWN]
    except ValueError:
        return [UNKNOWN]
