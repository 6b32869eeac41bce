import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    """Has LibreOffice open files, given as a mapping of names to bytes, and save them in a format."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    profile = tmp_path_factory.mktemp("libreoffice")
    (profile / "user").mkdir()
    # It calculates every formula itself, so that it does not just repeat the values that we saved.
    (profile / "user/registrymodifications.xcu").write_text(
        '<oor:items xmlns:oor="http://openoffice.org/2001/registry">'
        '<item oor:path="/org.openoffice.Office.Calc/Formula/Load">'
        '<prop oor:name="OOXMLRecalcMode" oor:op="fuse"><value>0</value></prop></item></oor:items>'
    )

    def convert(files, to):
        folder = tmp_path_factory.mktemp("converted")
        for name, data in files.items():
            (folder / name).write_bytes(data)
        command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", to]
        subprocess.run([*command, "--outdir", "out", *files], cwd=folder, check=True, capture_output=True)
        suffix = "." + to.partition(":")[0]
        return [(folder / "out" / name).with_suffix(suffix).read_bytes() for name in files]

    return convert


@pytest.fixture
def ffmpeg(project):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    def run(arguments, **options):
        command = ["ffmpeg", "-nostdin", "-v", "error", *arguments.split()]
        subprocess.run(command, cwd=project, check=True, **options)

    return run
