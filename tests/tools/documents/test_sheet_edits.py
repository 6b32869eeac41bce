import datetime
import io
import re

import openpyxl
import pytest
from PIL import Image

from opendot.errors import OpendotError
from opendot.tools.documents.sheets.editing import append_rows, create_sheet, edit_cell
from opendot.tools.documents.sheets.entries import Exact
from tests.tools.documents.samples import (
    as_excel_saves,
    changed_parts,
    filled,
    packed,
    parts,
    patched,
    values,
    workbook,
)

SHEET = "xl/worksheets/sheet1.xml"
SLICER = (
    '<ext uri="{A8765BA9-456A-4dab-B4F3-ACF838C121DE}" '
    'xmlns:x14="http://schemas.microsoft.com/office/spreadsheetml/2009/9/main">'
    '<x14:slicerList><x14:slicer r:id="rId99"/></x14:slicerList></ext></extLst>'
)


def rich_workbook():
    def fill(book, sheet):
        sheet.write_column("A1", [10, 20, 30], book.add_format({"bold": True}))
        sheet.write_formula("B1", "=SUM(A1:A3)", None, 60)
        sheet.write_formula("B2", '="Total "&B1', None, "Total 60")
        sheet.write_formula("B3", "=Macro(A3)", None, 123)
        sheet.write_formula("B4", "=B3+A1", None, 133)
        chart = book.add_chart({"type": "column"})
        chart.add_series({"values": "=Data!$A$1:$A$3"})
        sheet.insert_chart("H2", chart)
        sheet.add_sparkline("C1", {"range": "A1:A3"})
        sheet.insert_textbox("H20", "A text box")
        sheet.insert_checkbox("D1", True)
        sheet.write_comment("A1", "A note")
        Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
        sheet.embed_image("E1", "picture.png", {"image_data": picture})
        book.add_vba_project(io.BytesIO(b"macros" * 50), is_stream=True)
        book.add_worksheet("Untouched").write_formula("A1", "=1+1", None, 2)
        book.add_worksheet("Summary").write_formula("A1", "=Data!B1*2", None, 120)

    data = patched(workbook(fill), SHEET, ("</extLst>", SLICER))
    link = '<Relationship Id="rId99" Type="http://schemas.microsoft.com/office/2007/relationships/slicer" Target="../slicers/slicer1.xml"/>'  # noqa: E501
    data = patched(
        data, "xl/worksheets/_rels/sheet1.xml.rels", ("</Relationships>", f"{link}</Relationships>")
    )
    return packed({**parts(data), "xl/slicers/slicer1.xml": b"<slicers/>"})


def table_workbook(gross="=Sales[@[Price]]*2", **options):
    def fill(book, sheet):
        price = {"header": "Price", "format": book.add_format({"num_format": "0.00"})}
        columns = [{"header": "Item"}, price, {"header": "Gross", "formula": gross}]
        area = "B2:D5" if options else "B2:D4"
        sheet.add_table(area, {"name": "Sales", "columns": columns, "data": [["a", 1], ["b", 2]], **options})
        book.add_worksheet("Summary").write_row("A1", ["=SUM(Sales[Gross])", "=ROWS(Sales[Price])"])

    return workbook(fill)


def test_setting_a_cell_keeps_the_chart_slicer_macros_and_prefixes_and_updates_formulas():
    before = rich_workbook()
    after, report = edit_cell(before, "A1", 15)

    assert changed_parts(before, after) == {SHEET, "xl/worksheets/sheet3.xml"}
    assert list(parts(after)) == list(parts(before))
    expected = parts(before)[SHEET]
    for old, new in [
        (b">10<", b">15<"),
        (b">60<", b">65<"),
        (b"Total 60", b"Total 65"),
        (b">133<", b">138<"),
    ]:
        expected = expected.replace(old, new)
    assert parts(after)[SHEET] == expected
    assert values(after, "Summary") == {"A1": 130}
    assert "Data!B1 = 65" in report


def test_libreoffice_opens_each_edited_workbook_and_gets_the_values_that_were_saved(libreoffice):
    formulas = [
        "=SUM(A1:A3)*rate", '=IF(A1>5,"big","small")', "=VLOOKUP(20,A1:A3,1,FALSE)", "=1/(A1-15)", "=A1>A2",
        '=COUNTIF(A:A,">12")', '=TEXT(A1,"0.00")', "=EDATE(DATE(2024,1,31),A1)-0", '=INDIRECT("A"&1)+1',
        "=SUMPRODUCT(A1:A3,A1:A3)", "=ROUND(PMT(0.05,A1,-100),6)", "=SUM(Data:Other!A1)", "='Other'!A1+A1",
    ]  # fmt: skip

    def fill(book, sheet):
        book.define_name("rate", "=Other!$A$1")
        book.add_worksheet("Other").write("A1", 2)
        sheet.write_column("A1", [10, 20, 30])
        sheet.write_column("B1", formulas)
        sheet.write_array_formula("C1:C3", "{=A1:A3*2}")

    (by_libreoffice,) = libreoffice({"a.xlsx": workbook(fill)}, "xlsx")
    edited = {"table.xlsx": append_rows(table_workbook(), [["c", 4], ["d", 8]])[0]}
    edited["new.xlsx"] = create_sheet(None, "Q&A's", [["x", 2, "2024-02-29", Exact(formula="=B1*3")]])[0]
    for name, data in {"writer.xlsx": workbook(fill), "libre.xlsx": by_libreoffice}.items():
        data, report = edit_cell(data, "A1", 15)
        assert "Without" not in report
        data, _ = edit_cell(data, "D1", Exact(formula="=MAX(IF(A1:A3<25,A1:A3))"))
        data, _ = edit_cell(data, "D2", Exact(formula='=textjoin("-",TRUE,A1:A3)'))
        data, _ = append_rows(data, [["007", "=1+1", "2024-03-01 12:30", True, 1.5]], "Other")
        edited[name] = create_sheet(data, "Third", [[Exact(formula="=Data!B1+1")]])[0]
        assert values(edited[name], "Third") == {"A1": 131}
    edited["rich.xlsm"] = edit_cell(rich_workbook(), "A1", 15)[0]

    *reopened, rich = libreoffice(edited, "xlsx")
    for ours, theirs in zip(edited.values(), reopened, strict=False):
        for sheet in openpyxl.load_workbook(io.BytesIO(ours)).sheetnames:
            assert values(ours, sheet) == values(theirs, sheet)
    assert values(rich, "Summary") == {"A1": 130}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *((same, same) for same in ("007", "=1+1", "42", " a <b> & ☃ 😀\n", "2024-13-45", "1850-01-01")),
        *((same, same) for same in (42, -0.1, 1e-20, True, False, 0)),
        ("2024-02-29", datetime.datetime(2024, 2, 29)),
        ("2024-02-29T13:45:10", datetime.datetime(2024, 2, 29, 13, 45, 10)),
        (Exact(text="2024-02-29"), "2024-02-29"),
        (Exact(formula="1+1"), 2),
        ("", None),
        (None, None),
    ],
)
@pytest.mark.parametrize("date_1904", [False, True])
def test_a_value_keeps_its_type(entry, expected, date_1904):
    after, _ = edit_cell(filled({"A1": "old"}, date_1904=date_1904), "a1", entry)
    value = values(after).get("A1")
    assert (value, type(value)) == (expected, type(expected))


def test_a_date_keeps_the_cells_look_and_adds_one_style_only():
    before = workbook(lambda book, sheet: sheet.write_row("A1", [1, 2], book.add_format({"bold": True})))
    once, _ = edit_cell(before, "A1", "2024-01-02")
    twice, _ = edit_cell(once, "B1", "2024-01-03")
    cell = openpyxl.load_workbook(io.BytesIO(twice)).active["B1"]
    assert cell.font.bold and cell.is_date
    assert changed_parts(once, twice) == {SHEET}


def test_new_cells_go_in_order_and_take_their_columns_style():
    def fill(book, sheet):
        sheet.set_column("B:B", 9, book.add_format({"italic": True}))
        sheet.set_row(6, 30)
        sheet.write_row("C3", [1, None, 2])

    data = workbook(fill)
    cells = ["B1", "A3", "D3", "F3", "B5", "B7", "AA9"]
    for cell in cells:
        data, _ = edit_cell(data, cell, 5)
    assert list(values(data)) == ["B1", "A3", "C3", "D3", "E3", "F3", "B5", "B7", "AA9"]
    assert openpyxl.load_workbook(io.BytesIO(data)).active["B5"].font.italic


@pytest.mark.parametrize("form", ["prefixed", "without addresses", "indented"])
def test_sheets_in_other_writers_forms_are_edited_alike(form):
    members = parts(filled({"A1": 1, "B1": ("=A1*2", 2), "A2": "x"}))
    for part in (SHEET, "xl/workbook.xml", "xl/sharedStrings.xml", "xl/styles.xml"):
        xml = members[part].decode()
        members[part] = {
            "prefixed": re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
            "without addresses": re.sub(r' r="\w+"', "", xml),
            "indented": xml.replace("><", ">\r\n  <").replace('"', "'"),
        }[form]
    data, _ = edit_cell(packed(members), "A1", 4)
    data, _ = append_rows(data, [["y", "2024-01-02"]])
    data, _ = create_sheet(data, "New", [[1]])
    assert values(data) == {"A1": 4, "B1": 8, "A2": "x", "A3": "y", "B3": datetime.datetime(2024, 1, 2)}
    assert values(data, "New") == {"A1": 1}
    assert (b"<x:c " in parts(data)[SHEET]) == (form == "prefixed")


def test_overwriting_the_first_of_a_filled_formula_keeps_the_others():
    before = patched(
        filled({"A1": 1, "A2": 2, "A3": 3, "B1": ("=X1", 2), "B2": ("=X2", 3), "B3": ("=X3", 4)}),
        SHEET,
        ("<f>X1</f>", '<f t="shared" ref="B1:B3" si="0">A1+$A$1</f>'),
        *((f"<f>X{row}</f>", '<f t="shared" si="0"/>') for row in (2, 3)),
    )
    assert values(edit_cell(before, "A3", 10)[0])["B3"] == 11
    after, _ = edit_cell(before, "B1", 0)
    assert [values(after, saved=False)[cell] for cell in ("B1", "B2", "B3")] == [0, "=A2+$A$1", "=A3+$A$1"]
    assert values(after)["B3"] == 4


def with_chain(data):
    data = packed({**parts(data), "xl/calcChain.xml": '<calcChain><c r="A1"/></calcChain>'})
    link = '<Relationship Id="c" Type="http://x/officeDocument/calcChain" Target="calcChain.xml"/>'
    data = patched(data, "xl/_rels/workbook.xml.rels", ("</Relationships>", f"{link}</Relationships>"))
    override = '<Override PartName="/xl/calcChain.xml" ContentType="x"/>'
    return patched(data, "[Content_Types].xml", ("</Types>", f"{override}</Types>"))


def test_the_calculation_chain_goes_when_an_arrays_cells_lose_their_marks():
    data = workbook(lambda book, sheet: sheet.write_array_formula("A1:A2", "{=C1:C2*2}"))
    data = with_chain(patched(data, SHEET, ('<c r="A2">', '<c r="A2"><f ca="1"/>')))
    after, _ = edit_cell(as_excel_saves(data), "C2", 4)
    assert values(after)["A2"] == 8
    assert "xl/calcChain.xml" not in parts(after)


def test_a_sheets_name_is_stored_as_given_or_refused():
    data, _ = create_sheet(filled({}), "a_x0041_")
    assert edit_cell(data, "A1", 1, "a_x0041_")[1].startswith("a_x0041_!A1")
    with pytest.raises(OpendotError, match="does not allow"):
        create_sheet(data, "\ud83d")


def test_the_calculation_chain_goes_when_a_formula_in_it_does():
    data = with_chain(filled({"A1": ("=1", 1)}))
    assert "xl/calcChain.xml" in parts(edit_cell(data, "B1", 2)[0])
    assert not any(b"calcChain" in content for content in parts(edit_cell(data, "A1", 2)[0]).values())


def test_rows_go_below_the_last_value_and_look_like_it():
    def fill(book, sheet):
        sheet.write_row("A1", ["Name", "Share"], book.add_format({"bold": True}))
        sheet.write_row("A2", ["a", 0.5], book.add_format({"num_format": "0%"}))
        sheet.write_blank("A50", None, book.add_format({"bg_color": "red"}))

    after, report = append_rows(workbook(fill), [["b", 0.25], [], ["c"]])
    assert report == "Added 3 rows at Data!A3:B5."
    sheet = openpyxl.load_workbook(io.BytesIO(after)).active
    assert (sheet["B3"].value, sheet["B3"].number_format, sheet["A5"].value) == (0.25, "0%", "c")


def test_rows_line_up_with_data_that_has_a_margin():
    assert values(append_rows(filled({"C2": "a", "B3": "b"}), [["c"]])[0])["B4"] == "c"


def test_rows_under_a_heading_do_not_look_like_it():
    before = workbook(lambda book, sheet: sheet.write("A1", "Name", book.add_format({"bold": True})))
    assert not openpyxl.load_workbook(io.BytesIO(append_rows(before, [["a"]])[0])).active["A2"].font.bold


def test_rows_extend_a_table_and_fill_its_calculated_column():
    calculated, _ = edit_cell(table_workbook("=[@Price]*2"), "C3", 1)
    after, _ = append_rows(as_excel_saves(calculated), [["c", 4]])
    assert parts(after)["xl/tables/table1.xml"].count(b'ref="B2:D5"') == 2
    assert values(after)["D5"] == 8
    assert values(after, "Summary") == {"A1": 14, "B1": 3}


def test_a_formula_over_a_table_column_sees_a_row_that_leaves_it_empty():
    calculated = as_excel_saves(edit_cell(table_workbook(), "C3", 1)[0])
    assert values(append_rows(calculated, [["c"]])[0], "Summary")["B1"] == 3


def test_a_new_heading_renames_the_tables_column():
    after, _ = edit_cell(table_workbook(), "B2", "R&D")
    assert b'name="R&amp;D"' in parts(after)["xl/tables/table1.xml"]


def test_a_new_sheet_leaves_the_old_ones_alone():
    before = rich_workbook()
    after, _ = create_sheet(before, 'P&L "25"')
    index = {"[Content_Types].xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"}
    assert changed_parts(before, after) == {*index, "xl/worksheets/sheet4.xml"}
    assert values(append_rows(after, [[1]], 'p&l "25"')[0], 'P&L "25"') == {"A1": 1}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("=xlookup(1,A1:A2,A1:A2)", "_xlfn.XLOOKUP(1,A1:A2,A1:A2)"),
        ("=STDEV.S(A1:A2)", "_xlfn.STDEV.S(A1:A2)"),
        ("=LET(x,A1,x*2)", "_xlfn.LET(_xlpm.x,A1,_xlpm.x*2)"),
        ('="concat(;"&SUM({1;2})', '"concat(;"&amp;SUM({1;2})'),
    ],
)
def test_a_formula_is_stored_as_excel_spells_it(typed, stored):
    after, report = edit_cell(filled({"A1": 1, "A2": 2}), "B1", Exact(formula=typed))
    assert f"<f>{stored}</f>" in parts(after)[SHEET].decode()
    assert "Without" not in report


def blocked(book, sheet):
    sheet.merge_range("A1:B1", "Title", book.add_format())
    sheet.write_array_formula("C1:C2", "{={1;2}}")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: edit_cell(data, "B1", 1), "merged cell A1:B1"),
        (lambda data: edit_cell(data, "C2", 1), "array formula C1:C2"),
        (lambda data: edit_cell(data, "A0", 1), "not a cell"),
        (lambda data: edit_cell(data, "XFE1", 1), "not a cell"),
        (lambda data: edit_cell(data, "A2:A3", 1), "is a range"),
        (lambda data: edit_cell(data, "A2", 1, "Nope"), "The sheets are: 'Data'"),
        (lambda data: edit_cell(data, "Data!A2", 1, "Other"), "Name the sheet once"),
        (lambda data: edit_cell(data, "A2", 12345678901234567), "would round"),
        (lambda data: edit_cell(data, "A2", float("nan")), "cannot hold"),
        (lambda data: edit_cell(data, "A2", "x" * 40000), "32,767"),
        (lambda data: edit_cell(data, "A2", Exact(formula="=SUM(A1")), "not a valid formula"),
        (lambda data: edit_cell(data, "A2", Exact(formula="=SUM(A1;A3)")), "commas"),
        (lambda data: edit_cell(data, "A2", Exact(formula="=Gone!A1")), "nothing called Gone!A1"),
        (lambda data: append_rows(data, [[]]), "nothing in `rows`"),
        (lambda data: create_sheet(data, "DATA"), "already has"),
        (lambda data: create_sheet(data, "a/b"), "does not allow"),
        (lambda data: create_sheet(None, "x" * 32), "does not allow"),
        (lambda _: append_rows(table_workbook(total_row=True), [["c", 4]]), "totals row"),
        (lambda _: edit_cell(table_workbook(), "C2", "Cost"), "by name"),
        (lambda _: edit_cell(table_workbook(), "B2", "price"), "differ from the other"),
    ],
)
def test_an_edit_that_would_harm_the_workbook_is_refused_with_the_cause(edit, cause):
    with pytest.raises(OpendotError, match=cause):
        edit(workbook(blocked))


def test_the_tools_edit_as_undoable_actions(model, files, project):
    files({"Book.XLSM": (before := rich_workbook())})
    model.ok("edit_cell", path="Book.XLSM", cell="A1", value="=A2+1", kind="formula")
    model.ok("edit_cell", path="Book.XLSM", cell="Summary!B1", value="007")
    model.ok("append_rows", path="Book.XLSM", sheet="Summary", rows=[[1, {"formula": "=A2+1"}, None, "=1"]])
    model.ok("create_sheet", path="Book.XLSM", name="More")
    after = (project / "Book.XLSM").read_bytes()
    assert values(after, "Summary") == {"A1": 142, "B1": "007", "A2": 1, "B2": 2, "D2": "=1"}
    assert "not a cell" in model.fails("edit_cell", path="Book.XLSM", cell="?", value=1)
    assert (project / "Book.XLSM").read_bytes() == after

    model.workspace.undo(1)
    assert (project / "Book.XLSM").read_bytes() == before
    assert not model.questions


def test_only_create_sheet_makes_a_missing_workbook(model, project):
    assert "does not exist" in model.fails("edit_cell", path="new.xlsx", cell="A1", value=1)
    assert "is not one" in model.fails("create_sheet", path="new.csv", name="S")
    assert not list(project.iterdir())
    model.ok("create_sheet", path="new.xlsx", name="S", rows=[["a", 1]])
    assert values((project / "new.xlsx").read_bytes(), "S") == {"A1": "a", "B1": 1}


def test_appended_rows_are_refused_in_a_merged_cell_further_down():
    def fill(book, sheet):
        sheet.write("A1", 1)
        sheet.merge_range("A3:B4", None)

    before = workbook(fill)
    assert values(append_rows(before, [[2, 3], [4]])[0]) == {"A1": 1, "A2": 2, "B2": 3, "A3": 4}
    with pytest.raises(OpendotError, match="A4 is part of the merged cell A3:B4"):
        append_rows(before, [[2], [3], [4]])
