import json

import pytest


def notebook(*sources, **layout):
    output = {"output_type": "stream", "name": "stdout", "text": ["x = 1\n"]}
    cells = [{"cell_type": "code", "outputs": [output], "source": source} for source in sources]
    return json.dumps({"cells": cells, "metadata": {"kernel": "python2"}, "nbformat": 4}, **layout)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", [{"indent": 1}, {"separators": (",", ":")}])
def test_an_edit_means_the_code_that_read_showed_and_changes_nothing_else(
    model, project, files, layout, ending
):
    def saved(*lines):
        return notebook(["# café\n", *lines], ["y = 2"], **layout).replace("\n", ending).encode()

    files({"a.IPYNB": saved("x = 1\n", 'print("hi")')})
    model.ok("edit", path="a.IPYNB", old="x = 1", new="x = 'a\\n'")
    model.ok("edit", path="a.IPYNB", old='print("hi")\n', new='if x:\n\tprint("ho")\n')
    assert (project / "a.IPYNB").read_bytes() == saved("x = 'a\\n'\n", "if x:\n", '\tprint("ho")')


def test_text_in_two_cells_needs_all(model, project, files):
    files({"a.ipynb": notebook("a = 1", ["a = 1"])})
    assert "2 cells" in model.fails("edit", path="a.ipynb", old="a = 1", new="")
    model.ok("edit", path="a.ipynb", old="a = 1", new="", all=True)
    assert (project / "a.ipynb").read_text() == notebook("", [])


def test_the_json_around_the_cells_can_be_edited_but_never_broken(model, project, files):
    files({"a.ipynb": notebook(["a = 1"])})
    shown = model.ok("read", path="a.ipynb")
    assert "JSON" in model.fails("edit", path="a.ipynb", old="python2", new='"')
    assert "JSON" in model.fails("write", path="a.ipynb", content=shown)
    assert "JSON" in model.fails("write", path="a.ipynb", content="b = 2\n", append=True)
    model.ok("edit", path="a.ipynb", old="python2", new="python3")
    assert (project / "a.ipynb").read_text() == notebook(["a = 1"]).replace("python2", "python3")


def test_only_a_cells_own_source_is_its_code(model, project, files):
    def saved(code):
        output = {"output_type": "display_data", "data": {"application/json": [{"source": "sales"}]}}
        cell = {"cell_type": "code", "outputs": [output], "source": ["'}]'\n", code]}
        return json.dumps({"cells": [cell], "metadata": {"data": {"source": "sales"}}})

    files({"a.ipynb": saved("plot(sales)")})
    model.ok("edit", path="a.ipynb", old="sales", new="costs", all=True)
    assert (project / "a.ipynb").read_text() == saved("plot(costs)")


def test_code_that_differs_in_spaces_or_line_endings_is_still_edited_as_code(model, project, files):
    files({"a.ipynb": notebook(["a = 1\r\n", "b = 2"], ["c  = 1"], indent=1)})
    model.ok("edit", path="a.ipynb", old="c = 1", new="c = '\\n'")
    model.ok("edit", path="a.ipynb", old="a = 1\nb = 2", new="a = 3\nb = 4")
    assert (project / "a.ipynb").read_text() == notebook(["a = 3\r\n", "b = 4"], ["c  = '\\n'"], indent=1)
