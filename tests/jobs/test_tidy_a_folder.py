import os

from PIL import Image

from tests.scripted import call
from tests.tools.documents.samples import as_excel_saves, filled, values
from tests.trees import make, walk

PHOTOS = ("IMG_0001.JPG", "café terrace.jpg", "-copy (2).jpg")


def test_a_folder_with_no_git_is_tidied_and_put_back(person, project):
    for name in PHOTOS:
        Image.new("RGB", (64, 48), "teal").save(project / name)
        os.utime(project / name, (1e9, 1e9))
    Image.new("RGB", (64, 48), "white").save(project / "scan 03.pdf")
    budget = filled({"A1": 700, "A2": 50, "A3": ("=SUM(A1:A2)", 750)})
    make(project, {"Budget.XLSX": as_excel_saves(budget), "to do.txt": "taxes\r\n"})
    before = walk(project)

    person.interrupts(
        "Tidy this folder.",
        call("read", path="."),
        call("read", path="scan 03.pdf"),
        call("read", path=PHOTOS[1]),
        call("shell", command="mkdir Photos Papers && mv IMG_* Photos && echo moving && sleep 600"),
        once_it_prints="moving",
    )
    assert PHOTOS[1] in person.model_was_told
    make(project, {"Papers/mine.txt": "I put this here", "to do.txt": "taxes\r\ndentist\r\n"})
    mine = {name: state for name, state in walk(project).items() if name.startswith(("Papers", "to do"))}

    *_, recalculated = person.asks(
        "Go on. Drop the copy, and the rent is now 800.",
        call("shell", command="rm -- -copy*; mv -- *.jpg Photos; mv *.pdf *.XLSX Papers"),
        call("edit_cell", path="Papers/Budget.XLSX", cell="A1", value=800),
        "Tidied.",
    )
    assert "850" in recalculated and values((project / "Papers/Budget.XLSX").read_bytes())["A3"] == 850
    assert sorted(os.listdir(project)) == ["Papers", "Photos", "to do.txt"]
    tidy = walk(project)

    person.types("log")
    person.types("diff", "1", "--stat")
    person.types("undo", "1")
    assert walk(project) == before | mine
    assert {(project / name).stat().st_mtime for name in PHOTOS} == {1e9}
    person.types("redo")
    assert walk(project) == tidy
