"""Writing the files that users write, the ways that they save them."""

SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "blank lines": lambda text: ("\n\n" + text + "\n\n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
