import datetime
import re
import tracemalloc

import pytest

from tests.tools.documents.samples import as_excel_saves, filled, packed, parts, patched, workbook

SHEET = "xl/worksheets/sheet1.xml"


def varied(book, sheet):
    sheet.write_row("A1", ["007", 7, 0.1 + 0.2, True, 'two\n"lines"', "_x0041_\x01"])
    sheet.write_datetime("A2", datetime.date(2024, 2, 29), book.add_format({"num_format": "dd/mm/yyyy"}))
    sheet.write("B2", 0.5, book.add_format({"num_format": "hh:mm"}))
    sheet.write("C2", 1.5, book.add_format({"num_format": "[h]:mm"}))
    sheet.write_rich_string("D2", "half ", book.add_format({"bold": True}), "bold")
    sheet.write_row("B4", ["=B1*2", "=1/0"])
    sheet.write_comment("B4", "Check this")
    book.add_worksheet("Second one").write("C3", "far")


EXPECTED = """\
--- Sheet "Data" ---
A1: "007" | B1: 7 | C1: 0.3 | D1: TRUE | E1: "two\\n\\"lines\\"" | F1: "_x0041_\\u0001"
A2: 2024-02-29 | B2: 12:00:00 | C2: 36:00:00 | D2: "half bold"
B4: =B1*2 → 14 [note: "Check this"] | C4: =1/0 → #DIV/0!
--- Sheet "Second one" ---
C3: "far\""""


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"in_memory": False, "constant_memory": True}])
def test_cells_show_their_types_formulas_and_values(model, files, options):
    files({"Book.XLSX": (data := workbook(varied, **options))})
    assert model.ok("read", path="Book.XLSX") == f'Sheets: "Data" (A1:F4), "Second one" (C3)\n{EXPECTED}'
    assert (model.workspace.root / "Book.XLSX").read_bytes() == data


def test_a_workbook_from_libreoffice_reads_the_same(model, files, libreoffice):
    files({"a.xlsx": libreoffice({"a.xlsx": workbook(varied)}, "xlsx")[0]})
    assert model.ok("read", path="a.xlsx").replace("=TRUE() → ", "").endswith(EXPECTED)


def test_a_range_of_a_named_sheet_is_read_alone(model, files):
    files({"a.xlsx": workbook(varied)})
    assert model.ok("read_sheet", path="a.xlsx", range="b1:B2").endswith("---\nB1: 7\nB2: 12:00:00")
    assert model.ok("read_sheet", path="a.xlsx", range="'second one'!C:C").endswith('C3: "far"')
    assert model.ok("read_sheet", path="a.xlsx", range="Z9").endswith("(empty)")
    assert "'Second one'" in model.fails("read_sheet", path="a.xlsx", sheet="Third")


def test_a_formula_that_cannot_be_calculated_says_so(model, files):
    files({"a.xlsx": filled({"A1": "=Macro(1)"})})
    assert model.ok("read", path="a.xlsx").endswith("A1: =Macro(1) → (not calculated)")


def test_following_the_hints_gives_every_row_once(model_with, files):
    model = model_with(max_tool_output=1500)
    files({"a.xlsx": workbook(lambda _, sheet: sheet.write_column("A1", [f"n{n}" for n in range(400)]))})
    seen, offset = [], 1
    while offset:
        text = model.ok("read", path="a.xlsx", offset=offset)
        seen += re.findall(r'"n(\d+)"', text)
        offset = (more := re.search(r"offset=(\d+)", text)) and int(more[1])
    assert seen == [str(n) for n in range(400)]
    assert 'range="A3:A400"' not in model.ok("read_sheet", path="a.xlsx", range="A1:A2")
    assert re.search(
        r'sheet="Data", range="A\d+:A400"', model.ok("read_sheet", path="a.xlsx", range="A1:A400")
    )


def test_the_end_of_a_large_sheet_is_read_in_little_memory_with_its_filled_formula(model, files):
    rows = 100_000
    cells = '<row r="{0}"><c r="A{0}" t="s"><v>{1}</v></c><c r="B{0}">{2}<v>{0}</v></c></row>'
    first, other = f'<f t="shared" si="0" ref="B1:B{rows}">LEN(A1)</f>', '<f t="shared" si="0"/>'
    body = "".join(cells.format(n + 1, n, other if n else first) for n in range(rows))
    members = parts(as_excel_saves(filled({"A1": "x"})))
    members[SHEET] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    members["xl/sharedStrings.xml"] = (
        f"<sst>{''.join(f'<si><t>text {n}</t></si>' for n in range(rows))}</sst>"
    )
    files({"a.xlsx": packed(members)})
    model.ok("read", path="a.xlsx", limit=1)

    tracemalloc.start()
    text = model.ok("read", path="a.xlsx", offset=rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert text.endswith('A100000: "text 99999" | B100000: =LEN(A100000) → 100000')
    assert peak < len(body) / 3


def test_a_wrong_stated_size_hides_no_rows(model, files):
    files({"a.xlsx": patched(filled({"A1": 1, "C9": 2}), SHEET, ('ref="A1:C9"', 'ref="A1"'))})
    assert model.ok("read", path="a.xlsx").endswith("C9: 2")
