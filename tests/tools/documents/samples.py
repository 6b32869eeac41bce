"""Office files as other programs write them."""

import io
import zipfile

import openpyxl
import xlsxwriter


def workbook(fill, **options):
    """What XlsxWriter saves after `fill(book, sheet)`. The first sheet is called Data."""
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, **options}) as book:
        fill(book, book.add_worksheet("Data"))
    return output.getvalue()


def filled(cells, **options):
    """A workbook from a mapping of addresses to values, or to pairs of a formula and its saved value."""

    def fill(book, sheet):
        for address, value in cells.items():
            if isinstance(value, tuple):
                sheet.write_formula(address, value[0], None, value[1])
            else:
                sheet.write(address, value)

    return workbook(fill, **options)


def parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.testzip() is None
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def patched(data, part, *replacements):
    members = parts(data)
    for old, new in replacements:
        assert old.encode() in members[part], members[part]
        members[part] = members[part].replace(old.encode(), new.encode())
    return packed(members)


def as_excel_saves(data):
    """Without the marks by which a library says that it calculated nothing."""
    return patched(data, "xl/workbook.xml", ('calcId="124519" fullCalcOnLoad="1"', 'calcId="191029"'))


def changed_parts(before, after):
    old, new = parts(before), parts(after)
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def values(data, sheet=None, saved=True):
    """Each cell's value as openpyxl streams it: the saved one, or with `saved=False` the formula."""
    book = openpyxl.load_workbook(io.BytesIO(data), data_only=saved, read_only=True)
    rows = (book[sheet] if sheet else book.worksheets[0]).iter_rows()
    return {cell.coordinate: cell.value for row in rows for cell in row if cell.value is not None}
