from opendot.guard.disk import Disk


def test_a_folder_is_resolved_anew_after_a_link_or_a_copy_takes_its_place(project):
    (project / "source").mkdir()
    (project / "source/out").symlink_to("../elsewhere")
    disk = Disk()
    assert disk.resolve(f"{project}/link/a") == f"{project}/link/a"
    disk.note_link(f"{project}/link", "source")
    assert disk.resolve(f"{project}/link/a") == f"{project}/source/a"
    assert disk.resolve(f"{project}/copy/out/a") == f"{project}/copy/out/a"
    disk.note_copy(f"{project}/source", f"{project}/copy")
    assert disk.resolve(f"{project}/copy/out/a") == f"{project}/elsewhere/a"
