"""The OpenAPI description as a page. It loads nothing, since no stranger's script should run beside the token."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

Schema = dict[str, Any]

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>opendot API</title>
<meta name="viewport" content="width=device-width"><style>
:root { color-scheme: light dark } body { font: 16px/1.5 system-ui; max-width: 56rem; margin: 2rem auto; padding: 1rem }
h3 { font-family: monospace; margin: 2rem 0 0 } p { margin: .4rem 0 } td { padding: 0 1.5rem 0 0; vertical-align: top }
</style><h1>opendot API</h1><p>Also as <a href="openapi.json">openapi.json</a>.</p>"""


def render(description: Schema) -> str:
    parts = [_HEAD, _paragraph(description["info"]), "<h2>Routes</h2>"]
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            parts += [
                f"<h3>{method.upper()} {escape(path)}</h3>",
                _paragraph(operation),
                *_operation(operation),
            ]
    parts.append("<h2>Types</h2>")
    for name, schema in description["components"]["schemas"].items():
        parts += [f'<h3 id="{escape(name)}">{escape(name)}</h3>', _paragraph(schema)]
        parts.append(_table(schema["properties"]) if "properties" in schema else _type(schema))
    return "\n".join(parts)


def _operation(operation: Schema) -> Iterator[str]:
    yield _table(
        {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    )
    answers = {
        f"Answers {status}": reply for status, reply in operation["responses"].items() if status < "300"
    }
    for label, body in {"Takes": operation.get("requestBody"), **answers}.items():
        if body:
            kinds = body.get("content", {}).items()
            shown = (_type(each["schema"]) if "json" in kind else escape(kind) for kind, each in kinds)
            yield f"<p>{label} {' '.join(shown)}</p>"


def _paragraph(part: Schema) -> str:
    return f"<p>{escape(part.get('description', ''))}</p>"


def _table(fields: dict[str, Schema]) -> str:
    rows = (
        f"<tr><td><code>{escape(name)}</code><td>{_type(field)}<td>{escape(field.get('description', ''))}"
        for name, field in fields.items()
    )
    return f"<table>{''.join(rows)}</table>"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(_type, options))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return escape(" or ".join(map(json.dumps, values)))
    return (
        f"list of {_type(schema['items'])}" if "items" in schema else escape(str(schema.get("type", "any")))
    )
