"""Only people's confirmed translations are pairs. A resumed run of format version 2 still gets what it had."""

import json

import pytest

from gemma_keras.errors import UserError
from gemma_keras.storage import receipts
from tests.corpus.test_translation_tools import catalogue, xliff
from tests.documents.samples import FORMATS, parse

GERMAN = ["Die Datei konnte nicht geöffnet werden.", "Möchten Sie die Änderungen wirklich verwerfen?"]
FRENCH = ["Le fichier n'a pas pu être ouvert.", "Voulez-vous vraiment abandonner les modifications ?"]
ENGLISH = ["The file could not be opened.", "Do you really want to discard the changes?"]


def messages(sources, targets, language):
    entries = (f'msgid "{source}"\nmsgstr "{target}"\n' for source, target in zip(sources, targets, strict=True))
    return catalogue("\n".join(entries), language)


@pytest.mark.parametrize(
    ("name", "mark", "confirmed"),
    [
        ("a.xlf", b"needs-review-translation", b"translated"),
        ("a.xliff", b'state="translated"', b'state="reviewed"'),
        ("a.ts", b' type="unfinished"', b""),
    ],
)
def test_our_own_suggestions_are_no_pairs_until_a_person_confirms_them(name, mark, confirmed, write, read, caplog):
    make, _ = FORMATS[name]
    filled = parse(name, make(["Yes", "No"])).filled(["Oui", "Non"])
    with pytest.raises(UserError, match=r"holds no pairs\. Left out suggestions of a model.*: 2"):
        read(write(f"c/{name}", filled))
    with pytest.raises(UserError, match=r"c holds no pairs\. Left out suggestions"):
        read("c")
    assert read(write(name, filled.replace(mark, confirmed, 1))) == [("Yes", "Oui")]
    assert "no person has confirmed: 1" in caplog.text


@pytest.mark.parametrize("suffix", [".json", ".xml", ".srt", ".txt"])
def test_where_a_format_has_no_mark_the_receipt_tells_our_suggestions(suffix, write, read, read_as_version_2, caplog):
    make, _ = FORMATS[f"a{suffix}"]
    data = f"{write(f'en{suffix}', make(['Yes.', 'No.']))},{write(f'fr{suffix}', make(['Oui.', 'Nan.']))}"
    by_model = [receipts.text_hash(text) for text in ("Oui.", "Nan.")]
    written = receipts.Written(receipts.fingerprint(f"fr{suffix}"), by_model)
    receipts.write(receipts.name_of("translate-0"), {f"fr{suffix}": written})
    for languages in ({}, {"source_lang": "fr", "target_lang": "en"}):
        with pytest.raises(UserError, match=r"holds no pairs\. Left out suggestions of a model.*: 2"):
            read(data, **languages)
    assert len(read_as_version_2(data)) == 2
    write(f"fr{suffix}", make(["Oui.", "Non."]))
    assert read(data) == [("No.", "Non.")]
    assert "no person has confirmed: 1" in caplog.text


def test_version_2_read_a_file_of_suggestions(write, read_as_version_2):
    make, _ = FORMATS["a.xlf"]
    assert read_as_version_2(write("a.xlf", parse("a.xlf", make(["Yes"])).filled(["Oui"]))) == [("Yes", "Oui")]


def trados(status, target=""):
    mark = '<mrk mtype="seg" mid="1">{}</mrk>'
    return (
        f"<trans-unit><seg-source>{mark.format(status)}</seg-source><target {target}>{mark.format('Oui')}</target>"
        f'<sdl:seg-defs><sdl:seg id="1" conf="{status}"/></sdl:seg-defs></trans-unit>'
    )


def test_drafts_and_rejected_segments_of_trados_are_left_out(write, read, read_as_version_2, caplog):
    unfit = "".join(map(trados, ["Draft", "RejectedTranslation", "RejectedSignOff"]))
    ours = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
    write("a.sdlxliff", xliff(unfit + trados("Translated", ours) + trados("ApprovedSignOff")))
    assert read("a.sdlxliff") == [("Translated", "Oui"), ("ApprovedSignOff", "Oui")]
    assert "drafts and rejected translations: 3" in caplog.text
    assert [source[:5] for source, _ in read_as_version_2("a.sdlxliff")] == ["Draft", "Rejec", "Rejec", "Appro"]
    with pytest.raises(UserError, match="holds no pairs"):
        read(write("b.sdlxliff", xliff(unfit)))


@pytest.mark.parametrize(
    ("unit", "target"),
    [
        ('mq:status="PreTranslated"', ""),
        ('mq:status="Rejected"', ""),
        ('m:confirmed="0"', ""),
        ("", 'state-qualifier="rejected-inaccurate"'),
    ],
)
def test_what_other_tools_mark_as_unconfirmed_is_left_out(unit, target, write, read):
    form = "<trans-unit {}><source>{}</source><target {}>Oui</target></trans-unit>"
    body = form.format(unit, "No", target) + form.format('mq:status="ManuallyConfirmed"', "Yes", "")
    assert read(write("a.xlf", xliff(body))) == [("Yes", "Oui")]


KEYS = [f"menu.item{number}" for number in range(5)]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.po", "# A translator\n" * 2000 + messages(KEYS, ["Ouvrir"] * 5, "fr"), "messages.en.po,messages.fr.po"),
        (
            "a.xlf",
            xliff("".join(f"<trans-unit><source>{key}</source><target>Ouvrir</target></trans-unit>" for key in KEYS)),
            "messages.en.xlf,messages.fr.xlf",
        ),
        ("a.tsv", "".join(f"{key}\tOuvrir\n" for key in KEYS), "--source_column"),
    ],
    ids=["po", "xliff", "table"],
)
def test_keys_are_refused_as_sources(name, content, advice, write, read, read_as_version_2):
    with pytest.raises(UserError, match=f"its sources are keys.*{advice}"):
        read(write(name, content))
    assert read(name, force=True) == read_as_version_2(name) == [(key, "Ouvrir") for key in KEYS]


def test_numbered_ids_are_keys_too(write, read):
    ids = [f"menu-item-{number}" for number in range(5)]
    with pytest.raises(UserError, match="its sources are keys"):
        read(write("a.po", messages(ids, ["Ouvrir le fichier"] * 5, "fr")))


def test_drafts_and_machine_translations_in_a_tmx_are_left_out(write, read, read_as_version_2):
    def unit(source, attributes="", level="Translated"):
        sides = f'<tuv xml:lang="en"><seg>{source}</seg></tuv><tuv xml:lang="fr"><seg>Oui</seg></tuv>'
        return f'<tu {attributes}><prop type="x-ConfirmationLevel">{level}</prop>{sides}</tu>'

    units = [unit("Good"), unit("Draft", level="Draft"), unit("Machine", 'creationid="MT!"')]
    units.append(unit("Edited", 'creationid="MT!" changeid="translator"'))
    name = write("a.tmx", f"<tmx><body>{''.join(units)}</body></tmx>")
    assert [source for source, _ in read(name)] == ["Good", "Edited"]
    assert len(read_as_version_2(name)) == 4


def test_a_glossary_of_names_is_not_taken_for_keys(write, read):
    names = ["DataFrame", "Node.js", "JavaScript", "macOS", "I/O", "e-mail"]
    assert len(read(write("a.tsv", "".join(f"{name}\tle {name}\n" for name in names)))) == 6


def test_a_file_in_a_known_format_is_data_whatever_its_name(write, read, read_as_version_2):
    for name in ("app", "license", "notice"):
        write(f"c/{name}.po", messages([name], ["Oui"], "fr"))
    write("c/NOTICE.txt", "Made by\tAnn\n")
    assert [source for source, _ in read("c")] == ["app", "license", "notice"]
    assert read_as_version_2("c") == [("app", "Oui")]


def test_a_side_that_names_no_language_is_detected(write, read, read_as_version_2):
    write("en.po", messages(GERMAN, ENGLISH, "en"))
    with pytest.raises(UserError, match=r"no en to fr pairs\. Languages present: de, en"):
        read("en.po")
    with pytest.raises(UserError, match="Languages present: de, fr"):
        read(write("fr.po", messages(GERMAN, FRENCH, "fr")))
    with pytest.raises(UserError, match="Languages present: de"):
        read(write("app.po", messages(ENGLISH, GERMAN, "")))
    turned = list(zip(ENGLISH, GERMAN, strict=True))
    assert read("en.po", target_lang="de") == read("en.po", force=True) == read_as_version_2("en.po") == turned
    assert read(write("en.po", messages(FRENCH, ENGLISH, "en"))) == list(zip(ENGLISH, FRENCH, strict=True))


def test_a_side_too_short_to_detect_is_asked_for_unless_the_detector_lacks_the_language(write, read):
    write("en.po", messages(["Datei"], ["File"], "en"))
    with pytest.raises(UserError, match=r"does not say from which language.*X-Source-Language: fr"):
        read("en.po")
    assert read("en.po", target_lang="bm") == [("File", "Datei")]
    assert len(read(write("en.po", messages(GERMAN, ENGLISH, "en")), target_lang="bm")) == 2


@pytest.mark.parametrize("count", [1, 20])
def test_fields_that_describe_a_json_file_are_no_pairs(count, write, read, read_as_version_2):
    for language, kind, text in (("en", "source", "Yes"), ("fr", "target", "Oui")):
        fields = {"lang": language, "type": kind} if count == 1 else {"title": kind, "made_by": kind}
        write(f"{language}.json", json.dumps({**fields, "text": {f"id{number}": text for number in range(count)}}))
    assert read("en.json,fr.json") == [("Yes", "Oui")] * count
    assert len(read_as_version_2("en.json,fr.json")) == count + 2


def test_messages_with_the_names_of_such_fields_are_pairs(write, read):
    write("en.json", '{"language": "Language", "type": "Kind"}')
    write("fr.json", '{"language": "Langue", "type": "Genre"}')
    assert read("en.json,fr.json") == [("Language", "Langue"), ("Kind", "Genre")]


def test_tags_in_sgml_are_formatting(write, read, read_as_version_2):
    english = 'A <term id="7" tgt="toux"> dry </term> <term id="8">cough</term> <unk> &amp; more'
    french = 'Une <term id="8">toux</term> <term id="7"> sèche </term>'
    for language, text in (("en", english), ("fr", french)):
        write(f"a.{language}.sgm", f'<srcset>\n<doc docid="a">\n<seg id="1">{text}</seg>\n')
    data = "a.en.sgm,a.fr.sgm"
    assert read(data, inline_codes="drop") == [("A dry cough <unk> & more", "Une toux sèche")]
    assert read(data)[0][1] == "Une <g2>toux</g2> <g1> sèche </g1>"
    assert read_as_version_2(data, inline_codes="drop") == [(english.replace("&amp;", "&"), french)]


@pytest.mark.parametrize(
    ("data", "dropped"), [("[first name]", "Hi [first name]!"), ("&lt;img/&gt;", "Hi !"), ("[/b]", "Hi !")]
)
def test_a_code_that_stands_for_words_is_not_dropped_as_formatting(data, dropped, write, read, read_as_version_2):
    text = 'Hi <ph id="1" dataRef="d"/>!'
    write(
        "a.xlf",
        f'<xliff srcLang="en" trgLang="fr"><unit><originalData><data id="d">{data}</data></originalData>'
        f"<segment><source>{text}</source><target>{text}</target></segment></unit></xliff>",
    )
    assert read("a.xlf", inline_codes="drop") == [(dropped, dropped)]
    assert read_as_version_2("a.xlf", inline_codes="drop") == [("Hi !", "Hi !")]
