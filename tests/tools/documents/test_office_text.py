import io
import re
import zipfile

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from opendot.errors import OpendotError
from opendot.tools.documents.office.replacing import replace_text
from tests.tools.documents.samples import changed_parts, packed, parts, patched


def saved(document):
    document.save(output := io.BytesIO())
    return output.getvalue()


def letter():
    document = docx.Document()
    document.add_heading("Offer", 2)
    paragraph = document.add_paragraph("Dear Ac")
    paragraph.add_run("me Ltd, pay ")
    paragraph.add_run("100").bold = True
    paragraph.add_run(" EUR.")
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "a|b"
    table.cell(1, 0).text, table.cell(1, 1).text = "Acme", "one\ntwo"
    document.add_paragraph("Last\tpoint", "List Bullet")
    document.sections[0].header.paragraphs[0].text = "Acme header"
    return saved(document)


def with_body(xml):
    document = docx.Document()
    compatibility = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    document.element.body[:0] = parse_xml(f"<w:body {nsdecls('w')} {compatibility}>{xml}</w:body>")[:]
    return saved(document)


def deck():
    presentation = pptx.Presentation()
    second, first = (presentation.slides.add_slide(presentation.slide_layouts[5]) for _ in range(2))
    order = presentation.slides._sldIdLst
    order.insert(0, order[1])
    paragraph = first.shapes.title.text_frame.paragraphs[0]
    for text, bold in (("Ac", None), ("me grew ", None), ("10", True)):
        run = paragraph.add_run()
        run.text, run.font.bold = text, bold
    first.notes_slide.notes_text_frame.text = "Thank Acme"
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 10**6, 10**6).text = "Grouped"
    second.shapes.title.text = "Figures"
    table = second.shapes.add_table(1, 2, 0, 2 * 10**6, 4 * 10**6, 10**6).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Acme", "5"
    data = CategoryChartData()
    data.categories = ["Q1", "Q2"]
    data.add_series("Sales", (3, 4))
    frame = second.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 3 * 10**6, 4 * 10**6, 3 * 10**6, data)
    frame.chart.chart_title.text_frame.text = "By quarter"
    return saved(presentation)


LETTER = """\
## Offer
Dear Acme Ltd, pay 100 EUR.
| a\\|b |  |
| Acme | one<br>two |
- Last\tpoint
[header] Acme header"""
DECK = """\
--- Slide 1 ---
# Acme grew 10
Grouped
Notes: Thank Acme
--- Slide 2 ---
# Figures
| Acme | 5 |
[chart]
By quarter
Sales: Q1 = 3, Q2 = 4"""


def test_a_document_is_read_in_order_whoever_saved_it(model, files, libreoffice):
    files({"a.DOCX": letter(), "b.docx": libreoffice({"b.docx": letter()}, "docx")[0]})
    assert model.ok("read", path="a.DOCX") == model.ok("read", path="b.docx") == LETTER
    page = model.ok("read", path="a.DOCX", offset=2, limit=1)
    assert page == "Dear Acme Ltd, pay 100 EUR.\n[More from paragraph 3: offset=3]"
    assert "the last is 6" in model.fails("read", path="a.DOCX", offset=7)


def test_slides_are_read_in_the_order_of_the_show_whoever_saved_them(model, files, libreoffice):
    files({"a.pptx": deck(), "b.pptx": libreoffice({"b.pptx": deck()}, "pptx")[0]})
    assert model.ok("read", path="a.pptx") == model.ok("read", path="b.pptx") == DECK
    assert model.ok("read", path="a.pptx", limit=1).endswith("Acme\n[More from slide 2 of 2: offset=2]")


def test_tracked_changes_text_boxes_and_controls_read_and_change_as_they_show(model, files, project):
    box = "<w:txbxContent><w:p><w:r><w:t>boxed cat</w:t></w:r></w:p></w:txbxContent>"
    files({"a.docx": with_body(f"""
        <w:p><w:del><w:r><w:delText>old cat</w:delText></w:r></w:del>
        <w:ins><w:r><w:t>new cat</w:t></w:r></w:ins>
        <w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r></w:p>
        <w:sdt><w:sdtPr><w:dataBinding w:xpath="/title"/></w:sdtPr>
        <w:sdtContent><w:p><w:r><w:t>bound cat</w:t></w:r></w:p></w:sdtContent></w:sdt>
    """)})  # fmt: skip
    assert model.ok("read", path="a.docx") == "new cat\nboxed cat\nbound cat"
    assert "3 occurrences" in model.ok("replace_text", path="a.docx", old="cat", new="dog", all=True)
    xml = parts((project / "a.docx").read_bytes())["word/document.xml"].decode()
    assert re.findall(r"\w+ cat", xml) == ["old cat"]
    assert "dataBinding" not in xml
    model.workspace.undo()
    assert "new cat" in model.ok("read", path="a.docx")


@pytest.mark.parametrize("control", ["<w:sdt>{}<w:p>{}</w:p>{}</w:sdt>", "<w:p><w:sdt>{}{}{}</w:sdt></w:p>"])
def test_a_filled_in_control_no_longer_counts_as_showing_its_prompt(control):
    start = '<w:sdtPr><w:showingPlcHdr/><w:dataBinding w:xpath="/a"/></w:sdtPr><w:sdtContent>'
    body = "".join(control.format(start, f"<w:r><w:t>{text}</w:t></w:r>", "</w:sdtContent>") for text in "AB")
    xml = parts(replace_text(with_body(body), "A", "Ada", slides=False)[0])["word/document.xml"].decode()
    assert re.findall("showingPlcHdr|dataBinding|Ada", xml) == ["Ada", "showingPlcHdr", "dataBinding"]


def test_utf8_is_not_spliced_into_a_part_in_another_encoding():
    before = patched(letter(), "word/document.xml", ("encoding='UTF-8'", "encoding='windows-1252'"))
    with pytest.raises(OpendotError, match="windows-1252"):
        replace_text(before, "Offer", "Café", slides=False)
    assert (
        docx.Document(io.BytesIO(replace_text(before, "Offer", "Bid", slides=False)[0])).paragraphs[0].text
        == "Bid"
    )


def test_a_part_whose_name_a_copy_would_garble_stops_the_edit():
    before = packed({**parts(letter()), "word/media/cafXX.png": b"x"}).replace(b"cafXX", "café".encode())
    with pytest.raises(OpendotError, match="Nothing was changed"):
        replace_text(before, "Offer", "Bid", slides=False)


def test_a_replacement_across_runs_keeps_each_words_formatting():
    before = letter()
    after, count = replace_text(before, "Acme Ltd, pay 100 EUR", "B&B <Inc>, pay 250 USD", slides=False)
    paragraph = docx.Document(io.BytesIO(after)).paragraphs[1]
    assert (count, paragraph.text) == (1, "Dear B&B <Inc>, pay 250 USD.")
    assert [run.text for run in paragraph.runs if run.bold] == ["250"]
    assert changed_parts(before, after) == {"word/document.xml"}


def test_a_replacement_in_a_slide_keeps_formatting_and_can_break_the_line():
    before = deck()
    after, _ = replace_text(before, "Acme grew 10", "Zenith\nshrank 20", slides=True)
    paragraph = pptx.Presentation(io.BytesIO(after)).slides[0].shapes.title.text_frame.paragraphs[0]
    assert paragraph.text == "Zenith\vshrank 20"
    assert [run.text for run in paragraph.runs if run.font.bold] == ["20"]
    assert len(changed_parts(before, after)) == 1
    joined, _ = replace_text(after, "Zenith\nshrank", "Zenith shrank", slides=True)
    assert pptx.Presentation(io.BytesIO(joined)).slides[0].shapes.title.text == "Zenith shrank 20"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("t\tp", "t p", "Last point"), ("Last", "A\tb\nLast", "A\tb\nLast\tpoint"), ("Last\t", "", "point")],
)
def test_tabs_and_line_breaks_can_be_matched_and_written(old, new, expected):
    after, _ = replace_text(letter(), old, new, slides=False)
    assert docx.Document(io.BytesIO(after)).paragraphs[-1].text == expected


def test_libreoffice_shows_the_replaced_text(model, files, libreoffice):
    edited = {}
    for suffix, data in (("docx", letter()), ("pptx", deck())):
        for writer, source in (("python", data), ("libre", libreoffice({f"a.{suffix}": data}, suffix)[0])):
            after, count = replace_text(source, "Acme", "Zed & Co", slides=suffix == "pptx", every=True)
            assert count == 3
            edited[f"{writer}-{suffix}.{suffix}"] = after
    for name, pdf in zip(edited, libreoffice(edited, "pdf"), strict=True):
        files({"shown.pdf": pdf})
        text = model.ok("read", path="shown.pdf")
        assert "Acme" not in text
        assert ("Dear Zed & Co Ltd" if name.endswith("docx") else "Zed & Co grew 10") in text


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Acme", "x", "occurs 3 times"),
        ("absent", "x", "not found"),
        ("", "x", "some text"),
        ("pay", "\0", "hold"),
    ],
)
def test_an_unclear_replacement_is_refused(old, new, cause):
    with pytest.raises(OpendotError, match=cause):
        replace_text(letter(), old, new, slides=False)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_edit_holds_when_a_tool_has_saved_a_part_twice():
    file = io.BytesIO(data := letter())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("word/document.xml", parts(data)["word/document.xml"])
    changed, _ = replace_text(file.getvalue(), "Offer", "Invoice", slides=False)
    assert docx.Document(io.BytesIO(changed)).paragraphs[0].text == "Invoice"


@pytest.mark.parametrize("mark", ["~$tter.docx", ".~lock.letter.docx#"])
def test_the_model_is_told_when_an_edited_file_is_open_in_office(model, files, mark):
    files({"letter.docx": letter()})
    assert "open in" not in model.ok("replace_text", path="letter.docx", old="Offer", new="Bill")
    files({mark: "someone"})
    assert "open in" in model.ok("replace_text", path="letter.docx", old="Bill", new="Invoice")
