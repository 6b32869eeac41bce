"""Each provider's format: how a request is read and checked, and how a reply is streamed."""

import json
import re
from collections.abc import Iterator, Sequence

from tests.scripted.script import Said, Say

END_OF_CONTENT = b""
SIGNATURE = "scripted-signature"


class Malformed(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Malformed(problem)


def check_pairing(messages: Sequence[Said]) -> None:
    require(messages and messages[0].role == "user", "the first message must be the user's")
    require(messages[-1].role != "assistant", "the last message must not be the assistant's")
    waiting, used = set(), set()
    for message in messages:
        if message.role == "tool":
            require(message.call_id in waiting, f"result {message.call_id} answers no open call")
            waiting.remove(message.call_id)
            continue
        require(not waiting, f"calls without a result: {sorted(waiting)}")
        require(message.text.strip() or message.calls or message.images, f"empty {message.role} message")
        for id in message.calls:
            require(id and id not in used, f"call id {id!r} is not unique")
            used.add(id)
            waiting.add(id)
    require(not waiting, f"calls without a result: {sorted(waiting)}")


def _check_name(name):
    require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"invalid tool name {name!r}")
    return name


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _images(content):
    return sum(block["type"] in ("image", "image_url") for block in _blocks(content))


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class OpenAI:
    content_type = "text/event-stream"

    def read(self, body):
        require("cache_control" not in json.dumps(body["messages"]), "unknown field cache_control")
        system, messages = "", []
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            if role in ("system", "developer"):
                require(not messages, "a system message must come first")
                system += _text(content)
                continue
            require(role == "user" or not _images(content), "only user messages may hold images")
            calls = message.get("tool_calls") or ()
            for call in calls:
                _check_name(call["function"]["name"])
                require(
                    isinstance(json.loads(call["function"]["arguments"]), dict), "arguments are no object"
                )
            ids = tuple(call["id"] for call in calls)
            messages.append(Said(role, _text(content), ids, message.get("tool_call_id"), _images(content)))
        check_pairing(messages)
        require(body.get("tools") != [], "tools must not be empty")
        return system, messages, [_check_name(tool["function"]["name"]) for tool in body.get("tools", ())]

    def error(self, status, message):
        return {"error": {"message": message, "type": "invalid_request_error", "code": None}}

    def overflow(self, tokens, window):
        return f"This model's maximum context length is {window} tokens. Your messages have {tokens} tokens."

    def stream(self, say: Say, model, usage) -> Iterator[bytes]:
        def chunk(delta=None, finish=None, **more):
            choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
            data = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": model}
            return f"data: {json.dumps({**data, 'choices': choices, **more})}\n\n".encode()

        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk({"reasoning_content": word}) for word in _words(say.reasoning))
        yield from (chunk({"content": word}) for word in _words(say.text))
        for index, call in enumerate(say.calls):
            start = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            for part in (start, *({"function": {"arguments": half}} for half in _halves(call.arguments))):
                yield chunk({"tool_calls": [{"index": index, **part}]})
        yield END_OF_CONTENT
        yield chunk({}, "length" if say.cut_off else "tool_calls" if say.calls else "stop")
        if any(usage):
            yield chunk(
                usage={"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
            )
        yield b"data: [DONE]\n\n"


class Anthropic:
    content_type = "text/event-stream"

    def read(self, body):
        require(body.get("max_tokens"), "max_tokens is required")
        require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks may have cache_control")
        messages = []
        for message in body["messages"]:
            require(message["role"] in ("user", "assistant"), f"unexpected role {message['role']}")
            blocks = _blocks(message["content"])
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(blocks[: len(results)] == results, "tool results must come first")
            messages += (Said("tool", _text(r.get("content")), call_id=r["tool_use_id"]) for r in results)
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "text blocks must not be empty")
                require(block["type"] != "thinking" or block.get("signature") == SIGNATURE, "bad signature")
                if block["type"] == "tool_use":
                    _check_name(block["name"])
                    require(isinstance(block["input"], dict), "tool input must be an object")
            if len(blocks) > len(results) or not blocks:
                ids = tuple(block["id"] for block in blocks if block["type"] == "tool_use")
                messages.append(Said(message["role"], _text(blocks), ids, images=_images(blocks)))
        check_pairing(messages)
        return _text(body.get("system")), messages, [_check_name(t["name"]) for t in body.get("tools", ())]

    def error(self, status, message):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}

    def overflow(self, tokens, window):
        return f"prompt is too long: {tokens} tokens > {window} maximum"

    def stream(self, say: Say, model, usage) -> Iterator[bytes]:
        def event(kind, **data):
            return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode()

        blocks = []
        if say.reasoning:
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(say.reasoning)]
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            blocks.append(({"type": "thinking", "thinking": ""}, deltas))
        if say.text:
            deltas = [{"type": "text_delta", "text": word} for word in _words(say.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for call in say.calls:
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(call.arguments)]
            blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
        yield event(
            "message_start", message={**message, "usage": {"input_tokens": usage[0], "output_tokens": 1}}
        )
        for index, (block, deltas) in enumerate(blocks):
            yield event("content_block_start", index=index, content_block=block)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield event("content_block_stop", index=index)
        yield END_OF_CONTENT
        reason = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
        yield event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": usage[1]})
        yield event("message_stop")


class Ollama(OpenAI):
    """Its calls have no ids, so there is no pairing to check."""

    content_type = "application/x-ndjson"

    def read(self, body):
        system, *rest = body["messages"]
        messages = [Said(message["role"], message.get("content") or "") for message in rest]
        return system["content"], messages, [tool["function"]["name"] for tool in body.get("tools", ())]

    def stream(self, say: Say, model, usage) -> Iterator[bytes]:
        def line(message, **more):
            data = {"model": model, "message": {"role": "assistant", "content": "", **message}, "done": False}
            return json.dumps({**data, **more}).encode() + b"\n"

        yield from (line({"content": word}) for word in _words(say.text))
        for call in say.calls:
            yield line(
                {"tool_calls": [{"function": {"name": call.name, "arguments": json.loads(call.arguments)}}]}
            )
        yield END_OF_CONTENT
        yield line({}, done=True, done_reason="stop", prompt_eval_count=usage[0], eval_count=usage[1])


BY_PATH = {"/chat/completions": OpenAI(), "/messages": Anthropic(), "/api/chat": Ollama()}
