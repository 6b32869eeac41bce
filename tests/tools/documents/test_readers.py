import base64
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import docx
import pytest
from PIL import Image

from tests.tools.documents.samples import filled, packed, parts, patched


def image(size=(40, 20), colour="red", mode="RGB", kind="PNG", **options):
    Image.new(mode, size, colour).save(output := io.BytesIO(), kind, **options)
    return output.getvalue()


def pictures(model, path, **arguments):
    model.context = replace(model.context, vision=True)
    result = model.call("read", path=path, **arguments)
    assert not result.error, result.text
    return [Image.open(io.BytesIO(attachment.data)) for attachment in result.attachments]


def test_registering_loads_no_library():
    code = (
        "import sys; from opendot.tools import documents, registry; documents.register(registry.Registry())"
    )
    run = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], capture_output=True, check=True
    )
    assert not {b"openpyxl", b"formualizer", b"PIL", b"av", b"pypdfium2", b"litellm"} & set(
        run.stdout.split()
    )


def test_a_missing_extra_gives_the_install_command(model, files, monkeypatch):
    files({"a.pdf": b"%PDF"})
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert "pip install" in model.fails("read", path="a.pdf")


def test_a_photo_is_scaled_turned_upright_and_loses_its_metadata(model, files):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "camera"
    files({"a.JPG": image((4000, 2000), kind="JPEG", exif=exif)})
    assert "cannot see images" in model.ok("read", path="a.JPG")
    (picture,) = pictures(model, "a.JPG")
    assert picture.size == (784, 1568)
    assert not picture.getexif()


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("I;16", 0x8000, "PNG", (128, 128, 128)),
        ("CMYK", (0, 255, 255, 0), "TIFF", (255, 0, 0)),
        ("1", 0, "BMP", (0, 0, 0)),
    ],
)
def test_every_kind_of_pixel_keeps_its_shade(model, files, mode, colour, kind, expected):
    files({"a.png": image(colour=colour, mode=mode, kind=kind)})
    assert pictures(model, "a.png")[0].getpixel((0, 0)) == expected


@pytest.mark.parametrize(("ink", "backdrop"), [("black", (255, 255, 255)), ("white", (0, 0, 0))])
def test_a_drawing_on_transparency_stays_visible(model, project, ink, backdrop):
    drawing = Image.new("RGBA", (9, 9))
    drawing.paste(ink, (3, 3, 6, 6))
    drawing.save(project / "a.png")
    assert pictures(model, "a.png")[0].getpixel((0, 0)) == backdrop


def test_the_pages_of_a_tiff_are_reached_by_offset(model, files):
    files({"a.tif": image(kind="TIFF", save_all=True, append_images=[Image.new("RGB", (5, 5), "blue")])})
    assert "offset=2" in model.ok("read", path="a.tif")
    assert pictures(model, "a.tif", offset=2)[0].getpixel((0, 0)) == (0, 0, 255)


def test_a_pdf_is_read_by_page_and_a_scan_goes_as_an_image(model, files, libreoffice):
    document = docx.Document()
    document.add_paragraph("Größe one")
    document.add_page_break()
    document.add_picture(io.BytesIO(image()), width=5 * 10**6)
    document.add_page_break()
    document.add_paragraph("three")
    document.save(source := io.BytesIO())
    password = {"type": "string", "value": "x"}
    locking = json.dumps(
        {"EncryptFile": {"type": "boolean", "value": "true"}, "DocumentOpenPassword": password}
    )
    for name, to in (("a.PDF", "pdf"), ("locked.pdf", f"pdf:writer_pdf_Export:{locking}")):
        files({name: libreoffice({"a.docx": source.getvalue()}, to)[0]})

    assert (
        model.ok("read", path="a.PDF", limit=1)
        == "--- Page 1 ---\nGröße one\n[More from page 2 of 3: offset=2]"
    )
    assert model.ok("read", path="a.PDF", offset=3) == "--- Page 3 ---\nthree"
    assert "No text on this page" in model.ok("read", path="a.PDF", offset=2)
    (scan,) = pictures(model, "a.PDF")
    assert scan.getpixel((scan.width // 2, scan.height // 4))[1] < 20
    assert "the last is 3" in model.fails("read", path="a.PDF", offset=4)
    assert "encrypted" in model.fails("read", path="locked.pdf")


def test_a_long_scan_comes_a_few_pages_at_a_time(model, files):
    files({"a.pdf": image(kind="PDF", save_all=True, append_images=[Image.new("RGB", (40, 20))] * 7)})
    assert len(pictures(model, "a.pdf")) == 5
    assert model.ok("read", path="a.pdf").endswith("[More from page 6 of 8: offset=6]")


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_notebook_shows_its_cells_outputs_and_plots(model, files, start):
    outputs = [
        {"output_type": "stream", "text": ["1\n", "2\n"]},
        {"output_type": "display_data", "data": {"image/png": base64.encodebytes(image()).decode()}},
        {"output_type": "error", "ename": "E", "evalue": "v", "traceback": ["\x1b[31mE: v\x1b[0m"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": "# Title"},
        {"cell_type": "code", "source": ["a = 1\n", "plot(a)"], "outputs": outputs},
    ]
    files({"a.ipynb": start + json.dumps({"cells": cells, "nbformat": 4}, indent=1).replace("\n", "\r\n")})
    assert [picture.size for picture in pictures(model, "a.ipynb")] == [(40, 20)]
    assert model.ok("read", path="a.ipynb") == (
        "--- Cell 1 (markdown) ---\n# Title\n--- Cell 2 (code) ---\na = 1\nplot(a)\n"
        "Output:\n1\n2\n[image/png]\n[image, attached]\nE: v"
    )


def test_a_database_shows_its_schema_and_is_left_as_it_was(model, project):
    with closing(sqlite3.connect(project / "a.db")) as connection:
        connection.executescript(
            'PRAGMA journal_mode=WAL; CREATE TABLE "a""b"(x); CREATE INDEX i ON "a""b"(x);'
            'INSERT INTO "a""b" VALUES (1), (2)'
        )
    assert model.ok("read", path="a.db").endswith(
        'CREATE TABLE "a""b"(x); -- 2 rows\nCREATE INDEX i ON "a""b"(x);'
    )
    assert [path.name for path in project.iterdir()] == ["a.db"]


BOOK, SHEET = filled({"A1": "x"}), "xl/worksheets/sheet1.xml"
BAD_FILES = {
    "empty.xlsx": (lambda: b"", "it is empty"),
    "text.xlsx": (lambda: b"a,b\n1,2\n", "not a zip"),
    "cut.xlsx": (lambda: BOOK[:-200], "cut short"),
    "short.xlsx": (lambda: packed({**parts(BOOK), SHEET: parts(BOOK)[SHEET][:-150]}), "cut short"),
    "number.xlsx": (lambda: patched(BOOK, SHEET, ('t="s"><v>0', "><v>1,5")), "A1 is '1,5'"),
    "address.xlsx": (lambda: patched(BOOK, SHEET, ('<c r="A1"', '<c r="A"')), "corrupt"),
    "locked.docx": (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "encrypted"),
    "sheet.docx": (lambda: BOOK, "holds no Word document"),
    "bomb.pptx": (lambda: packed({"a": bytes(30 * 2**20)}), "absurdly compressed"),
    "entities.xlsx": (
        lambda: patched(BOOK, "xl/workbook.xml", ("<workbook ", "<!DOCTYPE x><workbook ")),
        "DOCTYPE",
    ),
    "text.pdf": (lambda: b"hello", "not a PDF"),
    "text.png": (lambda: b"hello", "not an image"),
    "cut.png": (lambda: image((500, 500))[:-300], "corrupt"),
    "bomb.png": (lambda: image((14000, 14000), 0, "1"), "absurdly large"),
    "empty.ipynb": (lambda: b"", "corrupt"),
    "old.ipynb": (lambda: b'{"worksheets": []}', "version 4"),
    "text.db": (lambda: b"hello", "not a SQLite"),
    "text.mp3": (lambda: b"hello", "not audio or video"),
    "empty.mp4": (lambda: b"", "not audio or video"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_an_error_that_names_the_cause(model, files, name):
    content, cause = BAD_FILES[name]
    files({name: content()})
    model.context = replace(model.context, vision=True)
    assert cause in model.fails("read", path=name)
