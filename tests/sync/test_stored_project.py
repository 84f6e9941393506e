"""A lock and a memory file that an earlier release wrote still say whose text is whose."""

import shutil
from pathlib import Path

from tests.sync.projects import learnt

SAMPLE = Path(__file__).parents[1] / "samples/version_3/project"


def test_a_stored_project_is_up_to_date_and_knows_whose_text_it_holds(project):
    shutil.copytree(SAMPLE, project.path, dirs_exist_ok=True)
    stored = project.files()
    project.sync()
    project.sync("guide.md", "guide.{lang}.md")
    assert project.files() == stored
    assert learnt("en.json,fr.json") == [("Open", "Ouvrir")]

    project.write("en.json", {"open": "Open", "close": "Close", "exit": "Quit"})
    project.write("guide.md", "Open a file.\n\nThen save it.\n")
    project.sync()
    project.sync("guide.md", "guide.{lang}.md")
    assert project.json("fr.json") == {"open": "Ouvrir", "close": "Mt Close", "exit": "Quitter"}
    assert project.read("guide.fr.md") == "Ouvrez un fichier.\n\nMt Then save it.\n"
    assert project.kept() == [("Quit", "Quitter")]
