"""Brings the saved values of formulas up to date after an edit.

A formula that the edit cannot reach keeps its bytes. One that it reaches gets its new value, or, where that
cannot be had with confidence, none: spreadsheet programs then calculate it, and nothing shows the old one.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from opendot.tools.documents.office.markup import Splice, with_attributes
from opendot.tools.documents.sheets import engine
from opendot.tools.documents.sheets.addresses import Area, Place, address
from opendot.tools.documents.sheets.book import Book, Sheet
from opendot.tools.documents.sheets.cells import Error, Value
from opendot.tools.documents.sheets.engine import Outcome
from opendot.tools.documents.sheets.formulas import Formula, awaits_value, dependents, formulas_of
from opendot.tools.documents.sheets.references import resolve

_VOLATILE = {"NOW", "TODAY", "RAND", "RANDBETWEEN", "RANDARRAY"}
_SUBTOTALS = {"SUBTOTAL", "AGGREGATE"}


@dataclass(frozen=True)
class Recalculated:
    changed: dict[str, Value]
    """The new value of each formula whose value changed, by address."""
    pending: dict[str, str]
    """The formulas left without a value, by address, with the reason."""


def recalculate(
    book: Book, edited: Collection[tuple[Sheet, Place]] = (), before: Callable[[], Book] | None = None
) -> Recalculated:
    """Update the formulas that depend on `edited`, and those that were saved without a value.

    `before` gives the workbook as it was, on which the engine is first tried against the saved values.
    """
    formulas = list(formulas_of(book))
    first = [
        formula
        for formula in formulas
        if awaits_value(book, formula.saved, formula.attributes)
        or (formula.spills and isinstance(formula.saved, Error))  # the edit may have made room
    ]
    written, cells = set(edited), list(edited)
    while True:
        reached = dependents(formulas, first, cells)
        while needed := _needed_as_formulas(formulas, reached):
            reached = dependents(formulas, reached | needed)
        stale = [formula for formula in formulas if formula in reached]
        reasons = {formula: reason for formula in stale if (reason := _obstacle(book, formula))}
        outcomes = engine.calculate(book, (formula for formula in stale if formula not in reasons))
        # A result that now covers more cells changes them too, which may reach further formulas.
        grown = {
            (formula.sheet, place)
            for formula, outcome in outcomes.items()
            if outcome.area != formula.area
            for place in outcome.area.places()
        }
        if grown <= set(cells):
            break
        cells += grown

    for formula in stale:
        if formula not in outcomes:
            reasons.setdefault(formula, "it is circular, blocked, or beyond opendot's formula engine")
        elif not _fits(book, formula, outcomes[formula].area, formula.spills or _is_new(formula, written)):
            reasons[formula] = "its result does not fit its cells"
    if before:
        tried = [formula for formula in stale if formula not in reasons and not _is_new(formula, written)]
        reasons |= dict.fromkeys(_disputed(before, tried), "opendot does not reproduce its saved value")
    unknowable = [formula for formula in formulas if formula.saved is None and formula not in reached]
    for formula in dependents([*stale, *unknowable], [*reasons, *unknowable]) & reached:
        reasons.setdefault(formula, "it depends on a formula that has no value")
        outcomes.pop(formula, None)
    return _save(book, stale, outcomes, reasons)


def _needed_as_formulas(formulas: list[Formula], reached: set[Formula]) -> set[Formula]:
    """Those whose saved value will not do: a subtotal skips other subtotals, and `B1#` needs B1's extent."""
    totalled: dict[Sheet, Area] = {}
    for formula in filter(_is_subtotal, reached):
        for sheet, area in formula.reads:
            totalled[sheet] = area.joined(totalled.get(sheet, area))
    extents = any("ANCHORARRAY" in formula.fill.functions for formula in reached)
    return {
        each
        for each in formulas
        if (extents and each.spills)
        or (each.sheet in totalled and _is_subtotal(each) and totalled[each.sheet].holds(*each.area.corner))
    } - reached


def _is_subtotal(formula: Formula) -> bool:
    return not _SUBTOTALS.isdisjoint(formula.fill.functions)


def _is_new(formula: Formula, written: set[tuple[Sheet, Place]]) -> bool:
    return (formula.sheet, formula.area.corner) in written


def _fits(book: Book, formula: Formula, area: Area, may_spill: bool) -> bool:
    """Whether the result can be written. The engine takes a formula with no value for an empty cell."""
    if area == formula.area or not may_spill:
        return area == formula.area
    grid = book.grid(formula.sheet)
    merged = [each for each in grid.merged if each.top <= area.bottom and area.top <= each.bottom]
    return not any(
        grid.cell(*place).content
        or book.table_at(formula.sheet, *place)
        or any(each.holds(*place) for each in merged)
        for place in area.places()
        if not formula.area.holds(*place)
    )


def _obstacle(book: Book, formula: Formula) -> str | None:
    fill = formula.fill
    if fill.unknown:
        return f"it refers to {fill.unknown}"
    if unknown := [name for name in fill.functions if not engine.knows(name)]:
        return f"opendot cannot calculate {unknown[0]}"
    if "LOOKUP" in fill.functions and "/" in fill.plain.form:  # LOOKUP(2,1/(...)) finds the last match
        return "opendot cannot calculate LOOKUP among errors"
    if formula.saved is None and "ca" in formula.attributes:
        return "it was left for a spreadsheet program by an earlier edit"
    if _is_subtotal(formula):
        for sheet, area in formula.reads:
            hidden = book.grid(sheet).hidden_rows
            if bisect_left(hidden, area.top) != bisect_left(hidden, area.bottom + 1):
                return "it depends on which rows are hidden"
    return None


def _disputed(before: Callable[[], Book], formulas: list[Formula]) -> list[Formula]:
    """The formulas for which the engine, given the old inputs, does not get what the file's program got."""
    if not any(formula.saved for formula in formulas):
        return []
    old = before()

    def as_it_was(each: Formula) -> str:
        return resolve(old, old.by_name[each.sheet.name.casefold()], *each.area.corner, each.text).text

    outcomes = engine.calculate(old, formulas, as_it_was if old.tables else None)  # one may have grown
    differing = [f for f in formulas if f not in outcomes or not _same(outcomes[f].values[0], f.saved)]
    # A saved 0 is usually a library's placeholder, and the clock and chance never repeat themselves.
    excused = [f for f in differing if not f.saved or not _VOLATILE.isdisjoint(f.fill.functions)]
    excused_too = dependents(formulas, excused)
    return [formula for formula in differing if formula not in excused_too]


def _same(one: Value, other: Value | None) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9)
    return one == other


def _save(
    book: Book, stale: list[Formula], outcomes: dict[Formula, Outcome], reasons: dict[Formula, str]
) -> Recalculated:
    result = Recalculated({}, {})
    own: dict[Sheet, dict[Place, Splice]] = defaultdict(dict)
    others: dict[Sheet, dict[Place, bytes]] = defaultdict(dict)
    for formula in stale:
        outcome, sheet, cell = outcomes.get(formula), formula.sheet, formula.cell
        value = outcome.values[0] if outcome else None
        name = f"{sheet.name}!{address(cell.row, cell.column)}"
        if value is None:
            result.pending[name] = reasons[formula]
        elif value != formula.saved or isinstance(value, bool) != isinstance(formula.saved, bool):
            result.changed[name] = value
        elif not formula.is_array:
            continue
        xml = cell.holding(value, book.grid(sheet).prefix, _element(formula, outcome))
        own[sheet][cell.row, cell.column] = cell.start, cell.end, xml
        if formula.is_array or (outcome and outcome.area != formula.area):
            others[sheet].update(_other_results(book, formula, outcome))
    for sheet, splices in own.items():
        rest = {place: xml for place, xml in others[sheet].items() if place not in splices}
        book.put(sheet, rest, splices.values())
    if own:
        book.ask_for_recalculation()
    return result


def _element(formula: Formula, outcome: Outcome | None) -> bytes:
    element = formula.cell.formula
    assert element
    if outcome and outcome.area == formula.area:
        return element[0]
    changes = {"t": "array", "ref": str(outcome.area)} if outcome else {"ca": "1"}
    return with_attributes(element[1], changes) + element[0][len(element[1]) :]


def _other_results(book: Book, formula: Formula, outcome: Outcome | None) -> Iterator[tuple[Place, bytes]]:
    """The cells of an array but its own, as far as it reaches or used to."""
    grid = book.grid(formula.sheet)
    values: dict[Place, Value | None] = dict.fromkeys(formula.area.places())
    if outcome:
        values.update(zip(outcome.area.places(), outcome.values, strict=True))
    for place, value in values.items():
        if place != (formula.cell.row, formula.cell.column):
            cell = grid.cell(*place)
            if cell.formula:  # the empty one with which Excel marks each cell of a volatile array
                book.drop_calculation_chain()
            yield place, cell.holding(value, grid.prefix)
