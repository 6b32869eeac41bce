import datetime
import io
import random

import openpyxl
import pytest

from opendot.tools.documents.sheets.book import Book
from opendot.tools.documents.sheets.editing import edit_cell
from opendot.tools.documents.sheets.entries import Exact
from opendot.tools.documents.sheets.formulas import dependents, formulas_of
from opendot.tools.documents.sheets.references import resolve
from tests.tools.documents.samples import as_excel_saves, changed_parts, filled, parts, values, workbook


@pytest.mark.parametrize(
    ("formula", "old", "new"),
    [
        ("=SUM(A:A)", 6, 9),
        ("=SUM(2:2)", 2, 5),
        ("=SUM($A$3:A1)", 6, 9),
        ("=SUM(data!A1:XA3)", 6, 9),
        ("=SUM(A1:INDEX(A3:A3,1))", 6, 9),
        ("=SUM(A1:INDEX(second,1))", 3, 6),
        ("=OFFSET(A1,1,0)", 2, 5),
        ('=INDIRECT("A2")', 2, 5),
        ('=INDIRECT("second")', 2, 5),
        ("=twice", 4, 10),
        ("=local+1", 3, 6),
        ('=SUMIF(C7:C9,"x",A1)', 2, 5),
        ("=A2=2", True, False),
        ('=IF(A2>3,"","low")', "low", None),
        ("=1/(A2-5)", -1 / 3, "#DIV/0!"),
        ("=IFERROR(1/(A2-2),A2)", 2, 1 / 3),
    ],
)
def test_a_formula_follows_the_cell_however_it_refers_to_it(formula, old, new):
    def fill(book, sheet):
        book.define_name("second", "=Data!$A$2")
        book.define_name("twice", "=second*2")
        book.define_name("local", "=Data!$A$1")
        book.define_name("Data!local", "=Data!$A$2")
        sheet.write_column("A1", [1, 2, 3])
        sheet.write("C8", "x")
        sheet.write_formula("D5", formula, None, old)

    after, report = edit_cell(as_excel_saves(workbook(fill)), "A2", 5)
    assert "Without" not in report
    assert (values(after).get("D5") or None) == (new or None)
    assert b'fullCalcOnLoad="1"' in parts(after)["xl/workbook.xml"]


def test_an_edit_that_reaches_no_formula_changes_its_sheet_alone():
    before = as_excel_saves(filled({"A1": 1, "B1": ("=Macro(A1)", 0), "C1": ("=NOW()", 45000)}))
    after, _ = edit_cell(before, "A2", 5)
    assert changed_parts(before, after) == {"xl/worksheets/sheet1.xml"}
    assert values(after) == {"A1": 1, "B1": 0, "C1": 45000, "A2": 5}


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("=Macro(A1)", "cannot calculate MACRO"),
        ("=IFERROR(Macro(A1),7)", "cannot calculate MACRO"),
        ("=[1]Other!A1+A1", "refers to [1]Other!A1"),
        ("=A1+C1", "circular"),
        ("=A1*100", "does not reproduce"),
        ("=A1:A2*7", "does not fit"),
    ],
)
def test_what_cannot_be_calculated_loses_its_old_value_and_is_named(formula, reason):
    cells = {"A1": 1, "B1": (formula, 7), "C1": ("=IFERROR(B1+1,0)", 8), "D1": ("=A1+1", 2)}
    after, report = edit_cell(as_excel_saves(filled(cells)), "A1", 5)
    assert values(after) == {"A1": 5, "D1": 6}
    assert values(after, saved=False)["B1"] == formula
    assert reason in report and "Data!C1" in report

    again, _ = edit_cell(after, "E1", Exact(formula="=B1+1"))
    assert values(edit_cell(again, "A1", 6)[0]) == {"A1": 6, "D1": 7}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=A1+A2=0.3", True),
        ('=IF(A1+A2>0.3,"over",(A1+A2)&"!")', "0.3!"),
        ('=A9=""', True),
        ("=SUMPRODUCT(--(LEN(B1:B3)=4))", 2),
        ('=SUM(--ISNUMBER(SEARCH("p",B1:B9)))', 3),
        ("=SUMPRODUCT(1/COUNTIF(B1:B3,B1:B3))", 2),
        ("=SUMPRODUCT(ROW(B2:B3))", 5),
        ('=LOOKUP(2,1/(B1:B3="pear"),B1:B3)', None),
    ],
)
def test_a_new_formula_follows_a_spreadsheets_rules_where_the_engines_differ(formula, expected):
    before = filled({"A1": 0.1, "A2": 0.2, "B1": "pear", "B2": "apple", "B3": "pear"})
    assert values(edit_cell(before, "D1", Exact(formula=formula))[0]).get("D1") == expected


def test_a_grand_total_skips_the_subtotals_that_the_edit_did_not_reach():
    totals = {"A2": ("=SUBTOTAL(9,A1)", 1), "A4": ("=SUBTOTAL(9,A3)", 2), "A5": ("=SUBTOTAL(9,A1:A4)", 3)}
    after, _ = edit_cell(as_excel_saves(filled({"A1": 1, "A3": 2, **totals})), "A1", 10)
    assert values(after) == {"A1": 10, "A2": 10, "A3": 2, "A4": 2, "A5": 12}


def test_a_subtotal_is_not_guessed_while_rows_are_hidden():
    def fill(book, sheet):
        sheet.write_column("A1", [1, 2, 3])
        sheet.set_row(1, None, None, {"hidden": True})
        sheet.write("B5", "=SUBTOTAL(109,A1:A3)")

    assert "B5" not in values(edit_cell(workbook(fill), "A1", 5)[0])


def test_formulas_that_a_library_never_calculated_get_values_too():
    book = openpyxl.Workbook()
    book.active.append([2, "=A1*2", "=B1+1"])
    book.save(by_openpyxl := io.BytesIO())
    for before in (by_openpyxl.getvalue(), filled({"A1": 2, "B1": "=A1*2", "C1": "=B1+1"})):
        assert values(edit_cell(before, "A2", 1)[0]) == {"A1": 2, "B1": 4, "C1": 5, "A2": 1}


def test_the_clock_is_no_reason_to_distrust_a_formula():
    before = as_excel_saves(filled({"A1": 1, "B1": ("=YEAR(TODAY())+A1", 2001), "C1": ("=B1-A1", 2000)}))
    assert abs(values(edit_cell(before, "A1", 2)[0])["C1"] - datetime.date.today().year) <= 1


@pytest.mark.parametrize(("date_1904", "serial"), [(False, 45351), (True, 43889)])
def test_dates_are_calculated_in_the_workbooks_calendar(date_1904, serial):
    before = filled({"B1": "=YEAR(A1)", "C1": "=DATE(B1,2,29)", "D1": "=A1+0"}, date_1904=date_1904)
    after = values(edit_cell(before, "A1", "2024-02-29")[0])
    assert (after["B1"], after["C1"], after["D1"]) == (2024, serial, serial)


def test_a_spilled_result_grows_and_shrinks_and_its_readers_follow():
    def fill(book, sheet):
        sheet.write("A1", 2)
        sheet.write_dynamic_array_formula("B1:B2", "=SEQUENCE(A1)")
        sheet.write_column("C1", ["=B3*10", "=SUM(ANCHORARRAY(B1))"])

    data, _ = edit_cell(workbook(fill), "A1", 2)
    data, _ = edit_cell(as_excel_saves(data), "A1", 3)
    assert values(data) == {"A1": 3, "B1": 1, "B2": 2, "B3": 3, "C1": 30, "C2": 6}
    assert values(edit_cell(data, "A1", 2)[0]) == {"A1": 2, "B1": 1, "B2": 2, "C1": 0, "C2": 3}
    assert values(edit_cell(data, "A1", 1)[0]) == {"A1": 1, "B1": 1, "C1": 0}
    assert "B2" not in values(edit_cell(data, "B1", 9)[0])


def test_a_new_formula_with_many_results_fills_empty_cells_and_never_others():
    before = filled({"A1": 3, "A2": 1, "C2": "mine"})
    assert values(edit_cell(before, "B1", Exact(formula="=SORT(A1:A2)"))[0])["B2"] == 3
    after, report = edit_cell(before, "C1", Exact(formula="=SORT(A1:A2)"))
    assert values(after) == values(before)
    assert "blocked" in report


def test_a_result_never_spills_over_a_formula_that_has_no_value():
    before, _ = edit_cell(filled({"A1": 3, "A2": 1}), "B2", Exact(formula="=Macro(1)"))
    after, _ = edit_cell(before, "B1", Exact(formula="=SORT(A1:A2)"))
    assert values(after, saved=False)["B2"] == "=Macro(1)"


def test_the_index_of_dependents_agrees_with_trying_every_formula():
    chance = random.Random(0)
    corners = [f"{chance.choice('ABC')}{chance.randint(1, 70)}" for _ in range(201)]
    cells = {f"E{row}": f"=SUM({corners[row - 1]}:{corners[row]})" for row in range(1, 201)}
    fills = ("=A{0}", "=SUM(A$30:A{0})", "=SUM(C{0}:C{1})", "=A$9*{0}", "=SUM(A{0}:A$70)+C{1}")
    for column, text in zip("FGHIJ", fills, strict=True):
        cells |= {f"{column}{row}": text.format(row, row + 3) for row in range(2, 66)}
    book = Book(io.BytesIO(filled(cells)))
    sheet, formulas = book.sheets[0], list(formulas_of(book))
    reads = {
        each: resolve(book, sheet, *each.area.corner, cells[str(each.area)][1:]).areas for each in formulas
    }
    assert {each: each.reads for each in formulas} == reads
    for places in ([(row, column), (row // 2 + 1, 1)] for row in range(1, 72) for column in (1, 3)):
        expected = {f for f in formulas for _, area in reads[f] for place in places if area.holds(*place)}
        assert dependents(formulas, [], [(sheet, place) for place in places]) == expected


def test_a_formula_that_was_filled_down_is_understood_once():
    book = Book(io.BytesIO(filled({f"B{row}": f'=IF(A{row}>$C$1,"5%",A{row})' for row in range(1, 201)})))
    assert len({formula.fill for formula in formulas_of(book)}) == 1


def test_filled_columns_with_exceptions_get_the_values_that_libreoffice_gets(libreoffice):
    columns = {
        "B": "=A{row}*$N$1",
        "C": "=C{above}+B{row}",
        "D": "=SUM(B$20:B{row})",
        "E": '=IF(B{row}>30,"%d "&B{row},A{row}*5%)',
        "F": "=$N$1*{row}",
        "G": "=Rates_{row}*$N$1",
        "H": "=SUMPRODUCT(ROW(A$2:A{row}))*$N$1",
        "I": "=I{below}+Other!A{row}",
        "J": "=Table1[[#This Row],[Column1]]+$N$1",
    }

    def fill(book, sheet):
        other = book.add_worksheet("Other")
        sheet.add_table("A1:A41")
        sheet.write("N1", 2)
        for row in range(2, 42):
            book.define_name(f"Rates_{row}", f"=Data!$A${row if row in (2, 41) else 43 - row}")
            sheet.write(f"A{row}", row % 7 + 1)
            other.write(f"A{row}", f"=Data!B{row}")
            for column, text in columns.items():
                text = text.format(row=row, above=row - 1, below=row + 1)
                sheet.write(f"{column}{row}", "=A3*$N$1" if (column, row) == ("B", 17) else text)

    states = {"first.xlsx": edit_cell(workbook(fill), "N1", 3)[0]}
    for cell in ("N1", "A3", "A30"):
        states[f"{cell}.xlsx"], report = edit_cell(as_excel_saves(states["first.xlsx"]), cell, 11)
        assert "Without" not in report
    for ours, theirs in zip(states.values(), libreoffice(states, "xlsx"), strict=True):
        assert values(ours) == pytest.approx(values(theirs))


@pytest.mark.parametrize(
    ("formula", "length"),
    [
        ("=SUM(A{}:INDEX(A:A,60))", 60),
        ("=SUM(INDEX($A$1:$A$60,60):Data!A{})", 60),
        ("=IFERROR(SUM(A{}:INDEX(Data!A:A,60)),0)", 60),
        ('=SUMIF($C:$C,"x",A{})', 3),
        ('=3*AVERAGEIF($C:$C,"x", A{})', 3),
    ],
)
def test_filled_ranges_that_start_at_equal_values_each_get_their_own_result(formula, length):
    numbers = [row if row > 25 else 1 for row in range(1, 61)]
    cells = {f"A{row}": number for row, number in enumerate(numbers, 1)} | {"C1": "x", "C2": "x"}
    cells |= {f"B{row}": formula.format(row) for row in range(1, 51)}
    saved = values(edit_cell(filled(cells), "C3", "x")[0])
    expected = [sum(numbers[start : start + length]) for start in range(50)]
    assert [saved[f"B{row}"] for row in range(1, 51)] == pytest.approx(expected)


def test_a_formula_that_does_not_parse_costs_no_other_its_value():
    cells = {"A1": 1, "B1": ("=A1+", 1), "C1": ("=IFERROR(B1,5)", 5), "D1": ("=A1*2", 2)}
    assert values(edit_cell(as_excel_saves(filled(cells)), "A1", 3)[0]) == {"A1": 3, "D1": 6}


def test_columns_that_no_formula_reads_still_block_a_spill_and_keep_their_cells():
    cells = {f"{column}{row}": row for column in ("A", "B", "AB") for row in range(1, 6)}
    data = as_excel_saves(filled({**cells, "C1": ("=SUM(A:A)", 15), "D3": "in the way"}))
    data, _ = edit_cell(data, "A2", 12)
    assert values(data) == {**cells, "A2": 12, "C1": 25, "D3": "in the way"}
    data, report = edit_cell(data, "C3", Exact(formula="=SEQUENCE(1,3)"))
    assert "Without a value" in report and values(data)["D3"] == "in the way"
