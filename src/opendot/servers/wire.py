"""What all the servers send alike: errors, questions, and data that any JSON encoder takes."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict

from opendot.agent.conversation import Busy
from opendot.agent.events import Event, TurnFinished, from_json
from opendot.errors import Cancelled, Conflict, OpendotError, Refused, UsageError
from opendot.tools.tool import Attachment
from opendot.workspace.caller import Answer, Question

Choice = Literal["once", "session", "always", "no"]


class NotFound(OpendotError):
    """No such session or approval."""


_CODES = {
    UsageError: "usage",
    NotFound: "not_found",
    Refused: "refused",
    Conflict: "conflict",
    Busy: "busy",
    Cancelled: "cancelled",
}


class Input(BaseModel):
    """A misspelt field is an error, since passing over `path` for `paths` would undo far more than was meant."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Problem(BaseModel):
    """Why a request failed. For a conflict, `paths` says what is in the way."""

    code: str
    message: str
    hint: str = ""
    paths: dict[str, str] = {}

    @classmethod
    def of(cls, error: OpendotError) -> "Problem":
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), "failed")
        paths = error.paths if isinstance(error, Conflict) else {}
        return cls(**encodable({"code": code, "message": error.message, "hint": error.hint, "paths": paths}))

    @property
    def text(self) -> str:
        return f"{self.message} {self.hint}".rstrip()


class Approval(BaseModel):
    """An action that waits for a person. `escapes` is what undo could not take back."""

    type: Literal["approval"] = "approval"
    id: str
    call_id: str
    tool: str
    summary: str
    reasons: list[str]
    escapes: list[str]
    destructive: bool
    rules: list[str]
    choices: list[Choice]

    @classmethod
    def of(cls, id: str, question: Question) -> "Approval":
        verdict = question.verdict
        fields = {
            "id": id,
            "call_id": getattr(question, "call_id", ""),
            "tool": question.tool,
            "summary": question.summary,
            "reasons": verdict.reasons,
            "escapes": verdict.escapes,
            "destructive": verdict.destructive,
            "rules": verdict.rules,
            "choices": ["once", "session", "always", "no"] if verdict.rules else ["once", "no"],
        }
        return cls(**encodable(fields))

    @property
    def text(self) -> str:
        """The whole question. A character that could hide part of it is spelt out."""
        lines = [self.summary, "", *(f"Asks because: {reason}" for reason in self.reasons)]
        lines += [f"Cannot be undone: {escape}" for escape in self.escapes if escape not in self.reasons]
        return visible("\n".join(lines), but="\n\t")

    def label(self, choice: Choice) -> str:
        rules = visible(", ".join(self.rules))
        return {
            "once": "Allow once",
            "session": f"Allow for this session: {rules}",
            "always": f"Always allow: {rules}",
            "no": "Decline",
        }[choice]


class Decision(Input):
    """A person's answer. `session` and `always` also allow the approval's `rules` from now on."""

    choice: Choice
    message: str = ""
    """With `no`, words for the model."""

    @property
    def answer(self) -> Answer:
        return Answer(self.choice, self.message)


def encodable(data: Any) -> Any:
    """JSON data with the bytes of names that are not UTF-8 spelt out, as the SDKs cannot encode those."""
    if _encodes(data):
        return data
    if isinstance(data, str):
        return data.encode(errors="backslashreplace").decode()
    if isinstance(data, dict):
        return {encodable(key): encodable(value) for key, value in data.items()}
    return [encodable(item) for item in data]


def encodable_event(event: Event) -> Event:
    return event if _encodes(event) else from_json(encodable(event.as_json()))


def _encodes(data: object) -> bool:
    try:
        msgspec.json.encode(data)
    except UnicodeEncodeError:
        return False
    return True


def visible(text: str, but: str = "") -> str:
    """With every character spelt out that could hide other text or pass for a new line."""
    return "".join(c if c.isprintable() or c in but else ascii(c)[1:-1] for c in text)


def attachment(media_type: str, data: str) -> Attachment:
    """An image or a video from its base64."""
    if not media_type.startswith(("image/", "video/")):
        raise UsageError(
            f"Only images and videos can be attached, not {media_type!r}.", "Name it by its path."
        )
    try:
        return Attachment(media_type, base64.b64decode("".join(data.split()), validate=True))
    except ValueError:
        raise UsageError("An attachment is not valid base64.") from None


def wrong_fields(errors: Sequence[Mapping[str, Any]]) -> str:
    """The first of pydantic's complaints, in one line."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in errors[:10])


def why_it_stopped(outcome: TurnFinished) -> str:
    return f"{outcome.message} {outcome.hint}".strip()
