"""The formats with marks: .po, XLIFF and Qt."""

import polib
import pytest
from lxml import etree

from gemma_keras.errors import UserError
from gemma_keras.text.segment import Checked, Problem
from tests.sync.projects import learnt

HEADER = (
    '# Our team.\nmsgid ""\nmsgstr ""\n"Language: fr\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; plural=(n > 1);\\n"\n'
)


def sync(project, template):
    project.write("en.pot", template)
    project.sync_twice("en.pot", "fr.po")
    return project.read("fr.po").removeprefix(HEADER)


def test_references_follow_and_removed_entries_become_obsolete(project):
    project.write(
        "fr.po",
        HEADER + '\n# Mine.\n#: a.c:1\nmsgid "Save the file"\nmsgstr "Enregistrer"\n'
        '\n# Also mine.\n#: a.c:2\nmsgid "Quit %s"\nmsgstr ""\n"Quitter "\n"%s"\n'
        '\n#~ msgid "Back"\n#~ msgstr "Retour"\n',
    )
    template = (
        '#. A verb.\n#: b.c:7\n#, c-format\nmsgid "Quit %s"\nmsgstr ""\n\nmsgid "Back"\nmsgstr ""\n\n'
        '#: b.c:9\nmsgid "Save the files"\nmsgstr ""\n'
    )
    assert sync(project, template) == (
        '\n# Also mine.\n#. A verb.\n#: b.c:7\n#, c-format\nmsgid "Quit %s"\nmsgstr ""\n"Quitter "\n"%s"\n'
        '\nmsgid "Back"\nmsgstr "Retour"\n'
        '\n#: b.c:9\n#, fuzzy\n#| msgid "Save the file"\nmsgid "Save the files"\nmsgstr "Mt Save the files"\n'
        '\n# Mine.\n#~ msgid "Save the file"\n#~ msgstr "Enregistrer"\n'
    )
    assert project.matches == {"Save the files": ("Save the file", "Enregistrer")}
    assert project.kept("person") == [("Save the file", "Enregistrer")]


def test_a_guess_is_translated_again_with_itself_as_a_match_and_is_kept_but_not_learnt(project):
    project.write("fr.po", HEADER + '\n#, fuzzy\n#| msgid "Open"\nmsgid "Close"\nmsgstr "Ouvrir"\n')
    assert 'msgstr "Mt Close"' in sync(project, 'msgid "Close"\nmsgstr ""\n')
    assert project.matches == {"Close": ("Open", "Ouvrir")}
    assert project.kept() == [("Open", "Ouvrir")]
    with pytest.raises(UserError, match="no pairs"):
        learnt("gemma-keras.memory.jsonl")


def test_a_persons_fuzzy_text_stays(project):
    template = 'msgid "One"\nmsgstr ""\n\nmsgid "Two"\nmsgstr ""\n'
    project.write("fr.po", HEADER + '\nmsgid "One"\nmsgstr "Un"\n')
    sync(project, template)
    project.edit("fr.po", 'msgid "One"', '#, fuzzy\nmsgid "One"')
    project.edit("fr.po", "Mt Two", "Deux")
    before = project.read("fr.po")
    sync(project, template)
    assert project.read("fr.po") == before
    sync(project, 'msgid "Other"\nmsgstr ""\n')
    assert project.kept("draft") == [("One", "Un"), ("Two", "Deux")]


def test_the_machines_obsolete_entry_comes_back_as_the_machines(project):
    template = 'msgid "One"\nmsgstr ""\n'
    first = sync(project, template)
    sync(project, "")
    assert sync(project, template) == first
    assert (project.asked, project.kept()) == ([], [])


def test_plurals_get_the_languages_forms_and_a_persons_form_stays(project):
    project.write("en.pot", 'msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n')
    project.sync_twice("en.pot", "ru.po", "ru")
    [entry] = polib.pofile(project.read("ru.po"))
    assert entry.msgstr_plural == {0: "Mt %d file", 1: "Mt %d files", 2: "Mt %d files"}
    project.edit("ru.po", '"Mt %d file"', '"%d файл"')
    project.edit("ru.po", '[2] "Mt %d files"', '[2] ""')
    project.sync_twice("en.pot", "ru.po", "ru")
    [entry] = polib.pofile(project.read("ru.po"))
    assert (entry.msgstr_plural[0], entry.msgstr_plural[2], entry.fuzzy) == ("%d файл", "Mt %d files", True)


def test_a_singular_that_becomes_a_plural_is_translated_again(project):
    project.write("fr.po", HEADER + '\nmsgid "File"\nmsgstr "Fichier"\n')
    sync(project, 'msgid "File"\nmsgid_plural "Files"\nmsgstr[0] ""\nmsgstr[1] ""\n')
    [entry] = polib.pofile(project.read("fr.po"))
    assert (entry.msgid_plural, entry.previous_msgid, entry.fuzzy) == ("Files", "File", True)
    assert project.kept("person") == [("File", "Fichier")]


def test_a_catalogue_keeps_its_code_page(project):
    content = HEADER.replace("UTF-8", "ISO-8859-1") + '\nmsgid "Tea"\nmsgstr "Thé"\n'
    project.write("fr.po", content.encode("latin-1"))
    project.write("en.pot", 'msgid "Tea"\nmsgstr ""\n\nmsgid "Café"\nmsgstr ""\n')
    project.sync_twice("en.pot", "fr.po")
    expected = content + '\n#, fuzzy\nmsgid "Café"\nmsgstr "Mt Café"\n'
    assert (project.path / "fr.po").read_bytes() == expected.encode("latin-1")


def test_a_catalogue_in_another_language_is_refused(project):
    project.write("fr.po", HEADER.replace(": fr", ": de") + '\nmsgid "One"\nmsgstr "Eins"\n')
    with pytest.raises(UserError, match="holds translations into de"):
        sync(project, 'msgid "One"\nmsgstr ""\n')


XLIFF_1 = (
    '<xliff version="1.2">\n <file source-language="en" original="app">\n  <body>{}\n  </body>\n </file>\n</xliff>\n',
    '\n   <trans-unit id="{0}">\n    <source>{1}</source>\n   </trans-unit>',
    "target",
    {"needs-review-translation": "final"},
)
XLIFF_2 = (
    '<xliff version="2.0" srcLang="en">\n <file id="app">{}\n </file>\n</xliff>\n',
    '\n  <unit id="{0}">\n   <segment>\n    <source>{1}</source>\n   </segment>\n  </unit>',
    "target",
    {'state="translated"': 'state="final"'},
)
QT = (
    '<TS version="2.1">\n<context>\n <name>Main</name>{}\n</context>\n</TS>\n',
    '\n <message id="{0}">\n  <source>{1}</source>\n  <translation type="unfinished"/>\n </message>',
    "translation",
    {' type="unfinished"': ""},
)


@pytest.mark.parametrize(("frame", "unit", "tag", "approval"), [XLIFF_1, XLIFF_2, QT], ids=["1.2", "2", "qt"])
def test_markup_with_marks_through_a_release(project, frame, unit, tag, approval):
    suffix = ".ts" if tag == "translation" else ".xlf"

    def release(**sources):
        project.write(f"en{suffix}", frame.format("".join(unit.format(*each) for each in sources.items())))
        project.sync_twice(f"en{suffix}")
        root = etree.fromstring(project.read(f"fr{suffix}"))
        assert [each.text for each in root.iter("source")] == list(sources.values())
        return [each.text for each in root.iter(tag)]

    assert release(a="One", b="Two", c="Three") == ["Mt One", "Mt Two", "Mt Three"]
    for old, new in (approval | {"Mt One": "Un", "Mt Two": "Deux"}).items():
        project.edit(f"fr{suffix}", old, new)
    release(a="One", b="Two", c="Three")
    project.answer = lambda segment: Checked(f"Mt {segment.text}", problems=[Problem.CUT_OFF])
    assert release(z="One", b="Two more", d="Four") == ["Un", "Mt Two more", "Mt Four"]
    assert project.matches["Two more"] == ("Two", "Deux")
    assert project.read(f"fr{suffix}").count(Problem.CUT_OFF.note) == 2
    assert learnt(f"fr{suffix}") == [("One", "Un")]
    assert project.kept("person") == [("Two", "Deux"), ("One", "Un"), ("Three", "Mt Three")]
    project.answer = lambda segment: Checked(f"Mt {segment.text}")
    assert release(z="One", b="Two", d="Five") == ["Un", "Deux", "Mt Five"]
    assert Problem.CUT_OFF.note not in project.read(f"fr{suffix}")
    assert learnt(f"fr{suffix}") == [("One", "Un"), ("Two", "Deux")]


def test_xliff_with_no_lock_is_out_of_date_where_its_own_source_differs_and_keeps_its_notes(project):
    frame, unit, *_ = XLIFF_1
    project.write("en.xlf", frame.format(unit.format("a", "Do not save")))
    target = "Save</source><target>Enregistrer</target><note>Mine</note>"
    project.write("fr.xlf", frame.format(unit.format("a", "Save")).replace("Save</source>", target))
    project.sync_twice("en.xlf")
    [element] = etree.fromstring(project.read("fr.xlf")).iter("trans-unit")
    assert [child.text for child in element] == ["Do not save", "Mt Do not save", "Mine"]
    assert project.kept("person") == [("Save", "Enregistrer")]


def test_qt_locations_follow_and_plural_forms_are_laid_out(project):
    frame = "<TS{}><context><name>A</name>{}</context></TS>"
    message = '<message><location filename="a.cpp" line="{}"/><source>One</source>{}</message>'
    plural = '<message numerus="yes"><source>%n files</source><translation type="unfinished"/></message>'
    vanished = '<message><source>Old</source><translation type="vanished">Старое</translation></message>'
    project.write("en.ts", frame.format("", message.format(9, "") + plural))
    project.write(
        "ru.ts", frame.format(' language="ru"', message.format(1, "<translation>Один</translation>") + vanished)
    )
    project.sync_twice("en.ts", languages="ru")
    assert message.format(9, "<translation>Один</translation>") + vanished in project.read("ru.ts")
    assert project.read("ru.ts").count("<numerusform>Mt %n files</numerusform>") == 3
