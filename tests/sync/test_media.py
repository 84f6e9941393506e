"""`sync` on rolling captions, templates, and documents that run from the right."""

import zipfile

from gemma_keras.text.segment import Checked
from tests.documents.samples import docx, part
from tests.documents.test_subtitles import ENGLISH, FRENCH, WORDS, srt


def answer_with(project, words):
    project.answer = lambda segment: Checked(words[segment.text], segment=segment)


def test_rolling_captions_keep_an_edit_and_follow_new_timestamps(project):
    answer_with(project, WORDS | {"2 times a week": "deux fois l'heure"})
    project.write("en.vtt", ENGLISH)
    project.sync_twice("en.vtt")
    assert project.read("fr.vtt") == FRENCH
    project.edit("fr.vtt", "huilez", "graissez")
    project.sync("en.vtt")
    project.edit("en.vtt", "year", "week")
    project.edit("en.vtt", "00.500", "00.600")
    project.sync_twice("en.vtt")
    assert project.asked == ["2 times a week"]
    wanted = FRENCH.replace("huilez", "graissez").replace("l'an", "l'heure").replace("00.500", "00.600")
    assert project.read("fr.vtt") == wanted


def test_an_edit_of_one_showing_of_a_line_stays_and_is_kept_with_its_sentence_once(project):
    frame = srt("{0}", "{0}\n{1}", "{2}\n{3}")
    answer_with(project, {"oil the chain": "huilez la chaîne", "oil the gears": "huilez les roues", "Go": "Allez"})
    project.write("en.srt", frame.format("oil the", "chain", "chain", "Go"))
    project.sync("en.srt")
    edited = frame.format("huilez la", "chaîne", "courroie", "Allez")
    project.write("fr.srt", edited)
    project.sync_twice("en.srt")
    assert project.read("fr.srt") == edited
    project.edit("en.srt", "chain", "gears")
    project.sync_twice("en.srt")
    assert ("oil the chain", "huilez la courroie") in project.kept()


def test_an_arabic_template_keeps_an_edit(project):
    frame = '<div{}><% if a > 1 %>{}<% else %><img alt="{} <%= f "b" %>">{}<% end %></div>'
    project.write("en.html.erb", frame.format("", "Bell", "Photo of", "Saddle"))
    project.sync_twice("en.html.erb", "{lang}.html.erb", "ar")
    project.edit("ar.html.erb", "Mt Bell", "جرس")
    project.edit("en.html.erb", "Saddle", "Chain")
    project.sync_twice("en.html.erb", "{lang}.html.erb", "ar")
    assert project.read("ar.html.erb") == frame.format(' dir="rtl"', "جرس", "Mt Photo of", "Mt Chain")


def test_a_hebrew_word_document_keeps_an_edit(project):
    def document(*texts):
        first, second = (f"<w:p><w:r><w:rPr><w:b/></w:rPr><w:t>{text}</w:t></w:r></w:p>" for text in texts)
        return docx(f"{first}<w:tbl><w:tblPr/><w:tr><w:tc>{second}</w:tc></w:tr></w:tbl><w:p/>")

    def body():
        return part((project.path / "he.docx").read_bytes())

    answer_with(project, {"Bell": "פעמון XT", "Saddle": "אוכף", "Chain": "שרשרת"})
    project.write("en.docx", document("Bell", "Saddle"))
    project.sync_twice("en.docx", languages="he")
    with zipfile.ZipFile("he.docx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("he.docx", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"XT", b"XTR"))
    project.write("en.docx", document("Bell", "Chain"))
    project.sync_twice("en.docx", languages="he")
    assert (project.asked, list(body().itertext())) == (["Chain"], ["פעמון ", "XTR", "שרשרת"])
    assert [len(body().findall(f".//{{*}}{tag}")) for tag in ("bidi", "bidiVisual", "rtl")] == [3, 1, 2]
