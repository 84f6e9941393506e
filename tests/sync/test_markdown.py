"""Pages of a site: their anchors follow the source, and a lock from an earlier release still fits."""

import re
import shutil
from pathlib import Path

import pytest

from gemma_keras.errors import UserError
from gemma_keras.text.segment import Checked
from tests.documents import pages

EARLIER = Path(__file__).parents[1] / "samples" / "page_cut_otherwise"
PAGE = "## Care\n\nWash it.\n\n## Notes\n\nDry it.\n"
each_site = pytest.mark.parametrize("settings", ["mkdocs.yml", "hugo.toml", "docusaurus.config.js", "conf.py"])


def anchors(text):
    return re.findall(r'(?:id="|[{ ]#|\(\d+-)([a-z\d-]+)["})]', text)


@pytest.mark.parametrize("page", ["MKDOCS", "MYST", "HUGO", "MDX"])
def test_sync_writes_what_translate_does(project, page):
    name, content = "en.mdx" if page == "MDX" else "en.md", getattr(pages, page)
    project.write(name, content)
    project.answer = lambda segment: Checked(pages.scrambled(segment.text), segment=segment)
    project.sync_twice(name)
    assert project.read(name.replace("en", "fr")) == pages.translated(name, content)


@pytest.mark.parametrize(
    "content",
    [
        'See {{< icon title="Lid" >}} now.\n',
        "```{image} a.png\n:alt: Lid\n```\n\n```{code-block} c\n:caption: Tray\nint x;\n```\n",
    ],
)
def test_sync_translates_arguments_whatever_signs_the_model_writes(project, content):
    project.write("en.md", content)
    project.answer = lambda segment: Checked(f"{pages.scrambled(segment.text)} {pages.AWKWARD}", segment=segment)
    project.sync_twice("en.md")
    assert "Yvq" in project.read("fr.md")
    assert project.read("fr.md") == pages.translated("en.md", content, f" {pages.AWKWARD}")


@pytest.mark.parametrize(
    ("content", "old", "new"),
    [
        ("```{code-block} c\n:caption: Lid\nint x;\n```\n\nTray\n", "Mt Lid", "*Couvercle*"),
        ("---\ntitle: Lid\nweight: 1\n---\nTray\n", "title: Mt Lid\n", ""),
    ],
)
def test_a_page_is_left_alone_where_a_person_has_rewritten_an_argument(project, content, old, new):
    project.write("en.md", content)
    project.sync("en.md")
    project.edit("fr.md", old, new)
    edited = project.read("fr.md")
    with pytest.raises(UserError, match="line 2 of the source is gone, or no longer plain words"):
        project.sync("en.md")
    assert project.read("fr.md") == edited


def test_an_emptied_argument_is_translated_anew(project):
    project.write("en.md", "```{image} a.png\n:alt: Lid\n```\n")
    project.sync("en.md")
    project.edit("fr.md", "Mt Lid", "")
    project.sync_twice("en.md")
    assert project.read("fr.md") == '```{image} a.png\n:alt: "Mt Lid"\n```\n'


@each_site
@pytest.mark.parametrize("attributes", ["", " {.wide}"])
def test_anchors_follow_the_source_around_a_persons_edits(project, settings, attributes):
    source, target = "content/en.md", "content/fr.md"
    project.write(settings, "")
    project.write(source, PAGE.replace("Care", "Care" + attributes))
    project.sync_twice(source, "content/{lang}.md")
    project.edit(target, "Mt Notes", "Remarques")
    project.edit(target, "Mt Wash it.", "### La mienne\n\nMt Wash it.")
    project.sync_twice(source, "content/{lang}.md")
    assert anchors(project.read(target)) == ["care", "notes"]

    project.edit(source, "## Care", "## Notes!")
    project.sync_twice(source, "content/{lang}.md")
    assert project.asked == ["Notes!"]
    assert anchors(project.read(target)) == ["notes", "notes-1"]
    assert "## Remarques" in project.read(target)
    assert "### La mienne\n" in project.read(target)


@pytest.mark.parametrize(
    "own", ["## Soin\n\nLavez.\n\n## Notes {#mes-notes}\n\nSéchez.\n", PAGE.replace("e\n", "s {#care}\n")]
)
def test_a_persons_page_keeps_its_bytes(project, own):
    project.write("en.md", f"+++\n+++\n{PAGE}")
    project.write("fr.md", f"+++\n+++\n{own}")
    project.sync_twice("en.md")
    assert project.read("fr.md") == f"+++\n+++\n{own}"


def test_a_page_that_an_earlier_release_cut_otherwise_is_mended_and_keeps_a_persons_text(project):
    shutil.copytree(EARLIER, project.path, dirs_exist_ok=True)
    project.edit("fr.md", "Jngre ng qhfx.", "Arrosez le soir.")
    project.answer = lambda segment: Checked(pages.scrambled(segment.text), segment=segment)
    project.sync_twice("en.md")
    wanted = (
        pages.translated("en.md", project.read("en.md"))
        .replace("Gur tneqra", '"Gur tneqra"')
        .replace("Jngre ng qhfx.", "Arrosez le soir.")
        .replace("Gura cerff ++ctrl+s++ gb fnir vg.", "Enregistrez avec ++ctrl+s++.")
    )
    assert project.read("fr.md") == wanted

    project.edit("fr.md", "Enregistrez avec ++ctrl+s++.", "")
    project.sync_twice("en.md")
    assert project.asked == ["Then press <x1/> to save it."]
