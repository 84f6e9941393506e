"""How these samples were made, with the code of the commit that added them. They are never written again.

Run in an empty folder that holds a copy of `version_1/base`, with the checkout in PYTHONPATH.
"""

import runpy
from pathlib import Path

from tests.sync.projects import Folder

runpy.run_path(str(Path(__file__).parents[1] / "version_2/make_samples.py"))

# A project of two releases, whose lock and memory file hold people's text and the machine's.
project = Folder(Path.cwd())
project.write("project/en.json", {"open": "Open", "close": "Close", "quit": "Quit"})
project.write("project/fr.json", {"open": "Ouvrir", "quit": "Quitter"})
project.write("project/guide.md", "Open a file.\n\nThen close it.\n")
project.sync("project/en.json", "project/{lang}.json", lock="project/gemma-keras.lock")
project.sync("project/guide.md", "project/guide.{lang}.md", lock="project/gemma-keras.lock")

project.edit("project/guide.fr.md", "Mt Open a file.", "Ouvrez un fichier.")
project.write("project/en.json", {"open": "Open", "close": "Close"})
project.sync("project/en.json", "project/{lang}.json", lock="project/gemma-keras.lock")
project.sync("project/guide.md", "project/guide.{lang}.md", lock="project/gemma-keras.lock")
