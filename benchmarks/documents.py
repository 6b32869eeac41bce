"""Times each document reader and Office edit on a small and a ten times larger input.

    python -m benchmarks.documents [--scale 1] [--only sheet]

At scale 1 the large inputs are a 100,000-row sheet, a 500-page PDF, 20,000 paragraphs and 500 slides. Calls
go through `invoke` and a real workspace, so snapshots are included. Recordings are made with ffmpeg. The
speech service is a stand-in on loopback that answers at once. The peer for the sheet edits is openpyxl,
which only loads and saves the workbook of the first three: it calculates nothing, and drops every saved value.
"""

import argparse
import io
import json
import os
import sqlite3
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.server import ThreadingHTTPServer
from itertools import count
from pathlib import Path
from timeit import timeit

import docx
import openpyxl
import pptx
import xlsxwriter
from PIL import Image

from benchmarks.tools import QuietHandler, milliseconds, tools_in

Call = Callable[..., str]
Cases = dict[str, Callable[[], object]]
PEER = "openpyxl, load and save"
SENTENCE = "The quick brown fox jumps over the lazy dog, for the {}th time."


def sheet(root: Path, rows: int, call: Call) -> Cases:
    for name, with_formulas in (("values.xlsx", False), ("formulas.xlsx", True)):
        with xlsxwriter.Workbook(root / name) as book:
            data = book.add_worksheet()
            data.write("H1", 2)
            for row in range(1, rows + 1):
                data.write_row(row - 1, 0, [row, f"customer {row}", row / 4, "north", row % 7, True])
                if with_formulas:
                    data.write_formula(row - 1, 6, f"=A{row}*$H$1", None, row * 2)
            data.write_formula("I1", "=SUM(A:A)", None, rows * (rows + 1) // 2)
    serial = count(3)

    def edit(path: str, cell: str) -> None:
        call("edit_cell", path=path, cell=cell, value=next(serial))

    def load_and_save() -> None:
        openpyxl.load_workbook(root / "values.xlsx").save(io.BytesIO())

    return {
        PEER: load_and_save,
        "read, first page": partial(call, "read", path="formulas.xlsx"),
        "read_sheet, last rows": partial(
            call, "read_sheet", path="formulas.xlsx", range=f"{rows - 9}:{rows}"
        ),
        "edit_cell under a sum": partial(edit, "values.xlsx", "A5"),
        "append_rows": partial(call, "append_rows", path="values.xlsx", rows=[[1, "new", "2025-01-31"]] * 10),
        "create_sheet": lambda: call("create_sheet", path="values.xlsx", name=f"Sheet {next(serial)}"),
        "edit_cell, a formula a row": partial(edit, "formulas.xlsx", "A5"),
        "edit_cell that all rows use": partial(edit, "formulas.xlsx", "H1"),
    }


def pdf(root: Path, pages: int, call: Call) -> Cases:
    kids = " ".join(f"{4 + 2 * page} 0 R" for page in range(pages))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {pages}/Kids[{kids}]/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for page in range(pages):
        text = "BT /F 10 Tf 14 TL 50 800 Td " + f"({SENTENCE.format(page)}) ' " * 50 + "ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {5 + 2 * page} 0 R>>")
        objects.append(f"<</Length {len(text)}>>stream\n{text}\nendstream")
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    (root / "a.pdf").write_text(body + index + trailer)
    return reads(call, "a.pdf", pages)


def document(root: Path, paragraphs: int, call: Call) -> Cases:
    text = docx.Document()
    last = text.add_paragraph("version 0.")
    for number in range(paragraphs):
        last.insert_paragraph_before(SENTENCE.format(number)).add_run(" Indeed.").bold = True
    text.save(str(root / "a.docx"))
    return reads(call, "a.docx", paragraphs) | replacement(call, "a.docx")


def slides(root: Path, number: int, call: Call) -> Cases:
    deck = pptx.Presentation()
    for index in range(number):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = "Title" if index else "version 0."
        slide.placeholders[1].text = "\n".join([SENTENCE.format(index)] * 5)
    deck.save(str(root / "a.pptx"))
    return reads(call, "a.pptx", number) | replacement(call, "a.pptx")


def notebook(root: Path, cells: int, call: Call) -> Cases:
    cell = {"cell_type": "code", "source": ["print(text)"], "outputs": [{"text": [SENTENCE] * 20}]}
    (root / "a.ipynb").write_text(json.dumps({"cells": [cell] * cells}))
    return reads(call, "a.ipynb", cells)


def database(root: Path, rows: int, call: Call) -> Cases:
    with closing(sqlite3.connect(root / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", ((n, SENTENCE) for n in range(rows)))
    return {"read": partial(call, "read", path="a.db")}


def image(root: Path, kilopixels: int, call: Call) -> Cases:
    side = int((kilopixels * 1000) ** 0.5)
    Image.effect_noise((side, side), 20).convert("RGB").save(root / "a.jpg")
    return {"read": partial(call, "read", path="a.jpg")}


def video(root: Path, seconds: int, call: Call) -> Cases:
    ffmpeg(root, f"-f lavfi -i testsrc=d={seconds}:s=640x360 -preset ultrafast -g 50 a.mkv")
    return {
        "read as frames": partial(call, "read", path="a.mkv"),
        "read compressed": partial(call, "read", True, path="a.mkv"),
    }


def audio(root: Path, seconds: int, call: Call) -> Cases:
    ffmpeg(root, "-f lavfi -i sine=d=60 -ac 2 b.mp3")
    ffmpeg(root, f"-stream_loop {seconds // 60} -i b.mp3 -c copy a.mp3")
    return reads(call, "a.mp3", max(seconds - 600, 1))


def ffmpeg(root: Path, arguments: str) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *arguments.split()], cwd=root, check=True)


class SpeechService(QuietHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"text": "a tone"}')


def reads(call: Call, path: str, last: int) -> Cases:
    return {
        "read, first page": partial(call, "read", path=path),
        "read, last page": partial(call, "read", path=path, offset=last),
    }


def replacement(call: Call, path: str) -> Cases:
    versions = ({"old": f"version {n}.", "new": f"version {n + 1}."} for n in count())
    return {"replace_text": lambda: call("replace_text", path=path, **next(versions))}


INPUTS = (
    (sheet, 10_000, "rows"),
    (pdf, 50, "pages"),
    (document, 2_000, "paragraphs"),
    (slides, 50, "slides"),
    (notebook, 500, "cells"),
    (database, 100_000, "rows"),
    (image, 2_400, "kilopixels"),
    (video, 12, "seconds"),
    (audio, 3_600, "seconds"),
)


def measure(root: Path, make: Callable[[Path, int, Call], Cases], size: int, runs: int) -> dict[str, float]:
    root.mkdir()
    with tools_in(root) as call:
        return {  # The peer takes too long to be repeated.
            name: timeit(case, number=1) * 1000 if name == PEER else milliseconds(runs, case)[0]
            for name, case in make(root, size, call).items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--only", action="append", choices=[make.__name__ for make, _, _ in INPUTS])
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    print("Median milliseconds")
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), SpeechService) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        scratch = Path(folder).resolve()
        os.environ.update(
            OPENDOT_HOME=str(scratch / "home"), OPENAI_API_BASE=f"http://127.0.0.1:{server.server_port}/v1"
        )
        for make, size, unit in INPUTS:
            name, size = make.__name__, max(round(size * options.scale), 1)
            if options.only and name not in options.only:
                continue
            small, large = (measure(scratch / f"{name}{n}", make, n, options.runs) for n in (size, size * 10))
            print(f"\n{f'{name}, {unit}':32}{size:10,}{size * 10:10,}{'ratio':>8}")
            for case in small:
                print(f"  {case:30}{small[case]:10.1f}{large[case]:10.1f}{large[case] / small[case]:8.1f}")
        server.shutdown()


if __name__ == "__main__":
    main()
