"""Keeps a table's definition in step with its cells. Excel calls a file corrupt when they differ."""

from dataclasses import replace

from opendot.errors import OpendotError
from opendot.tools.documents.office.markup import Markup
from opendot.tools.documents.sheets.addresses import parse_area
from opendot.tools.documents.sheets.book import Book, Table
from opendot.tools.documents.sheets.cells import encoded
from opendot.tools.documents.sheets.formulas import formulas_of
from opendot.tools.documents.sheets.references import TOKEN, table_items


def extend(book: Book, table: Table, bottom: int) -> None:
    markup = Markup(book.package.read(table.part))
    root = markup.parse()
    for element in (root, *root.all("autoFilter")):
        markup.update(element, ref=str(parse_area(element.get("ref"))._replace(bottom=bottom)))
    book.package.write(table.part, markup.result())
    book.tables[table.name.casefold()] = replace(table, area=table.area._replace(bottom=bottom))


def rename_column(book: Book, table: Table, index: int, name: object) -> None:
    old = table.columns[index]
    if name == old:
        return
    others = [each.casefold() for each in table.columns if each != old]
    if not isinstance(name, str) or not name.strip() or name.casefold() in others:
        raise OpendotError(
            f"That cell heads a column of the table {table.name}. Nothing was changed.",
            "A heading must be text, and differ from the other headings.",
        )
    texts = [*(formula.text for formula in formulas_of(book)), *book.names.values(), *table.formulas]
    tokens = (token for text in texts if "[" in text for token in TOKEN.finditer(text))
    if any(old.casefold() in table_items(token["items"] or "") for token in tokens):
        raise OpendotError(
            f"Formulas refer to the column {old!r} of the table {table.name} by name. Nothing was changed.",
            "Rename it in a spreadsheet program, which rewrites them.",
        )
    markup = Markup(book.package.read(table.part))
    column = markup.parse().all("tableColumns", "tableColumn")[index]
    markup.update(column, name=encoded(name).replace("\n", "_x000a_"))
    book.package.write(table.part, markup.result())
    columns = (*table.columns[:index], name, *table.columns[index + 1 :])
    book.tables[table.name.casefold()] = replace(table, columns=columns)
