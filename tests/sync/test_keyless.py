"""Documents with no keys."""

import pytest

from gemma_keras.errors import UserError
from gemma_keras.text.segment import Checked
from tests.documents import samples
from tests.sync.projects import learnt

PAGE = "---\ntitle: Guide\n---\n\n# Start\n\nRead [the docs](/docs) first.\n\n```sh\nmake  # build\n```\n\nThe end.\n"


@pytest.fixture
def page(project):
    project.write("en.md", PAGE)
    project.sync_twice("en.md")
    return project


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Mt Read [the docs](/docs) first.", "Lisez\n[la *doc*](/fr/docs)\nd'abord&nbsp;!"),
        ("(/docs)", "(/fr/docs)"),
        ("# build", "# compiler"),
        ("# Mt Start", "## Mt Start"),
        ("\n\nMt Read", "\n\n> Une note.\n\n<!-- à relire -->\n\nMt Read"),
        ("Mt Guide", "Le guide\nauthor: moi"),
    ],
)
def test_a_persons_edit_keeps_its_bytes_when_another_paragraph_changes(page, old, new):
    page.edit("fr.md", old, new)
    expected = page.read("fr.md").replace("The end.", "The very end.")
    page.edit("en.md", "The end.", "The very end.")
    page.sync_twice("en.md")
    assert page.read("fr.md") == expected


@pytest.mark.parametrize(
    ("edit", "in_source", "reason"),
    [
        (("</a>\n\nMt Read", "</a> et read"), ("end", "finish"), "merged"),
        (("# build", "# compiler"), ("make", "make all"), "markup or a note of your own"),
    ],
)
def test_a_file_that_cannot_be_aligned_is_named_after_the_others_are_done(page, edit, in_source, reason):
    page.edit("fr.md", *edit)
    page.edit("en.md", *in_source)
    before = page.read("fr.md")
    with pytest.raises(UserError, match=f"fr.md: .*{reason}"):
        page.sync("en.md", languages="fr,de")
    assert page.read("fr.md") == before
    assert in_source[1] in page.read("de.md")


def test_paragraphs_that_a_person_has_put_in_another_order_are_not_put_back(project):
    project.write("en.md", "One.\n\nTwo.\n")
    project.sync("en.md")
    project.write("fr.md", "Mt Two.\n\nMt One.\n")
    with pytest.raises(UserError, match="another order"):
        project.sync("en.md")


def test_the_sources_markup_follows_and_a_persons_words_get_a_changed_link(page):
    page.edit("fr.md", "Mt Read [the docs](/docs) first.", "Lisez [la doc](/docs).")
    page.sync("en.md")
    page.edit("en.md", "/docs", "/manual")
    page.edit("en.md", "make", "make all")
    page.sync_twice("en.md")
    assert "Lisez [la doc](/manual).\n\n```sh\nmake all" in page.read("fr.md")
    assert not page.asked


def test_two_links_that_changed_places_keep_their_addresses(project):
    project.write("en.md", "See [cats](/cats) and [dogs](/dogs).\n")
    project.write("fr.md", "Voir [chiens](/dogs) et [chats](/cats).\n")
    project.sync("en.md")
    project.edit("en.md", "/cats", "/felines")
    project.sync_twice("en.md")
    assert project.read("fr.md") == "Voir [chiens](/dogs) et [chats](/felines).\n"


def test_a_paragraph_that_is_added_to_both_files_is_a_persons_and_a_deleted_one_comes_back(page):
    page.edit("en.md", "The end.", "The end.\n\nGoodbye now.")
    page.edit("fr.md", "The end.", "The end.\n\nAu revoir.")
    expected = page.read("fr.md")
    page.edit("fr.md", "Mt Read [the docs](/docs) first.\n\n", "")
    page.sync_twice("en.md")
    assert page.read("fr.md") == expected


def test_a_note_that_sync_has_seen_is_never_taken_for_a_translation(page):
    page.edit("fr.md", "The end.", "The end.\n\nTraduit par moi.")
    page.sync_twice("en.md")
    page.edit("en.md", "The end.", "The end.\n\nGoodbye for now.")
    page.edit("fr.md", "Mt The end.", "La fin.")
    page.sync_twice("en.md")
    assert page.read("fr.md").endswith("La fin.\n\nMt Goodbye for now.\n\nTraduit par moi.\n")


def test_blank_lines_at_the_end_of_a_file_of_lines_are_no_passages(project):
    project.write("en.txt", "One\nTwo\nThree")
    project.write("fr.txt", "Un\n\nTrois\n \n\n")
    project.sync_twice("en.txt")
    assert project.read("fr.txt") == "Un\nMt Two\nTrois\n \n\n"


def test_with_no_lock_a_target_is_a_persons_if_it_has_its_sources_passages(project):
    project.write("en.md", "# One\n\nTwo.\n")
    project.write("fr.md", "# Un\n\nDeux.\n")
    project.write("de.md", "Eins und zwei.\n")
    with pytest.raises(UserError, match=r"de\.md: it has 1 passages, and its source has 2"):
        project.sync("en.md", languages="de,fr")
    project.edit("en.md", "Two.", "Three.")
    project.sync_twice("en.md")
    assert project.read("fr.md") == "# Un\n\nMt Three.\n"
    assert project.matches == {"Three.": ("Two.", "Deux.")}


def test_a_translation_with_no_words_does_not_upset_the_alignment(project):
    project.answer = lambda segment: Checked("42" if segment.text == "One." else "**Deux.**")
    project.write("en.md", "One.\n\nTwo.\n")
    project.sync_twice("en.md")
    assert project.read("fr.md") == "One.\n\n\\*\\*Deux.\\*\\*\n"


def paragraphs(texts):
    return samples.docx("".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in texts))


def cues(texts):
    return "".join(f"{at}\n00:0{at}:00,000 --> 00:0{at}:02,000\n{text}\n\n" for at, text in enumerate(texts, 1))


@pytest.mark.parametrize(
    ("suffix", "spelt", "read"),
    [
        (".txt", lambda texts: "\n\n".join(texts) + "\n", lambda content: content.decode().strip().split("\n\n")),
        (".html", lambda texts: "".join(f"<p>{text}</p>\n" for text in texts), samples.read_html),
        (".mdx", lambda texts: "<A>\n\n" + "\n\n".join(texts) + "\n\n</A>\n", lambda c: c.decode().split("\n\n")[1:-1]),
        (".srt", cues, samples.read_cues),
        (".docx", paragraphs, samples.read_docx),
    ],
)
def test_each_format_through_a_release(project, suffix, spelt, read):
    source, target = f"en{suffix}", f"fr{suffix}"
    project.write(source, spelt(["Cats sleep.", "Dogs bark.", "Birds sing."]))
    project.write(target, spelt(["Les chats dorment.", "Les chiens aboient.", "Les oiseaux chantent."]))
    before = project.files()
    project.sync_twice(source)
    assert before.items() <= project.files().items()
    project.write(source, spelt(["Hello.", "Birds sing.", "Cats sleep.", "Dogs bark now."]))
    project.sync_twice(source)
    expected = ["Mt Hello.", "Les oiseaux chantent.", "Les chats dorment.", "Mt Dogs bark now."]
    assert read((project.path / target).read_bytes()) == expected
    assert project.kept() == [("Dogs bark.", "Les chiens aboient.")]
    if suffix in (".txt", ".srt"):
        assert [text for _, text in learnt(f"{source},{target}") if text] == expected[1:3]


def test_a_sentence_over_two_cues_is_one_pair_and_follows_new_times(project):
    frame = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:02,000 --> 00:00:03,000\n{}\n"
    project.write("en.srt", frame.format("We went", "to the sea."))
    project.write("fr.srt", frame.format("Nous sommes\nallés", "à la mer."))
    project.sync("en.srt")
    project.edit("en.srt", "03,000", "04,000")
    project.sync_twice("en.srt")
    assert project.read("fr.srt") == frame.format("Nous sommes\nallés", "à la mer.").replace("03,000", "04,000")
    project.edit("en.srt", "sea", "lake")
    project.sync_twice("en.srt")
    assert project.matches == {"We went to the lake.": ("We went to the sea.", "Nous sommes allés à la mer.")}


def test_a_page_keeps_a_persons_language_tag_and_attribute(project):
    frame = '<html lang="{}"><head><meta charset="utf-8"></head><body><p>{} <img alt="{}"></p><p>{}</p></body></html>'
    project.write("en.html", frame.format("en", "Look", "A cat", "End"))
    project.write("fr.html", frame.format("fr-FR", "Regardez", "Un chat", "Fin"))
    project.sync("en.html")
    project.edit("en.html", "End", "The end")
    project.sync_twice("en.html")
    assert project.read("fr.html") == frame.format("fr-FR", "Regardez", "Un chat", "Mt The end")
