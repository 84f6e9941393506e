"""Locale files, subtitles, term bases and test sets as pairs, and the files and columns that only look like pairs."""

import io
import json
import tarfile

import polib
import pytest

import gemma_keras
from gemma_keras.errors import UserError
from tests.corpus.test_translation_tools import catalogue, xliff

ROWS = {
    "en": ["Feed the cat twice.", "Walk the dog at noon.", "Water the plants."],
    "fr": ["Nourrissez le chat deux fois.", "Promenez le chien à midi.", "Arrosez les plantes."],
    "de": ["Füttere die Katze zweimal.", "Führe den Hund mittags aus.", "Gieße die Pflanzen."],
}
PAIRS = list(zip(ROWS["en"], ROWS["fr"], strict=True))


def units(pairs, state=""):
    return "".join(f"<trans-unit><source>{a}</source><target {state}>{b}</target></trans-unit>" for a, b in pairs)


def numbered(tag, form):
    """In French the last comes first, so that only keys can pair them."""
    return "".join([form.format(number, text) for number, text in enumerate(ROWS[tag])][:: -1 if tag == "fr" else 1])


ONE_LANGUAGE = {
    "c/{}/nav.json": lambda tag: '{"a": {' + numbered(tag, '"k{}": "{}",') + '"n": 1}}',
    "c/app_{}.arb": lambda tag: "{" + numbered(tag, '"k{}": "{}",') + f'"@@locale": "{tag}"}}',
    "c/values-{}/strings.xml": lambda tag: (
        "<resources>" + numbered(tag, '<string name="k{}">{}</string>') + "</resources>"
    ),
    "c/messages.{}.xlf": lambda tag: xliff(
        numbered(tag, units([("care.k{}", "{}")])), f'source-language="en" target-language="{tag}"'
    ),
    "c/{}/LC_MESSAGES/a.po": lambda tag: catalogue(numbered(tag, 'msgid "care.k{}"\nmsgstr "{}"\n'), tag),
    "c/film.{}.srt": lambda tag: numbered(tag, "1\n00:00:0{0},000 --> 00:00:0{0},900\n{1}\n\n"),
    "c/news-ref.{}.sgm": lambda tag: '<refset>\n<doc docid="a">\n' + numbered(tag, '<seg id="{}">{}</seg>\n'),
    "c/{}/train.txt": lambda tag: "\n".join(ROWS[tag]),
    "c/{0}/train.{0}": lambda tag: "\n".join(ROWS[tag]),
    "c/{}_test": lambda tag: "\n".join(ROWS[tag]),
    "c/calls.en-fr.{}.real.test": lambda tag: "\n".join(ROWS[tag]),
}


@pytest.mark.parametrize("pattern", ONE_LANGUAGE)
def test_files_of_one_language_each_give_pairs_named_or_in_a_folder(pattern, write, read):
    names = {tag: write(pattern.format(tag).replace("values-en", "values"), ONE_LANGUAGE[pattern](tag)) for tag in ROWS}
    assert read("c") == read(f"{names['en']},{names['fr']}") == read(f"{names['fr']},{names['en']}") == PAIRS
    directions = [("en", "fr"), ("fr", "en"), ("de", "fr")]
    for data in ("c", ",".join(names.values())):
        pairs = gemma_keras.read_pairs(data, directions="en:fr,fr:en,de:fr")
        assert sorted((pair.source, pair.target, *pair.direction) for pair in pairs) == sorted(
            (*texts, a, b) for a, b in directions for texts in zip(ROWS[a], ROWS[b], strict=True)
        )


@pytest.mark.parametrize(
    ("names", "copies"),
    [
        (["a.en", "a.formal.fr", "a.informal.fr"], 2),
        (["a-src.en.txt", "a-ref.fr.txt"], 1),
        (["a.en", "a.fr", "a.x.fr"], 1),
    ],
)
def test_a_source_serves_its_variants_unless_it_has_a_translation_of_its_own_name(names, copies, write, read):
    for name in names:
        write(f"c/{name}", "\n".join(ROWS["en" if ".en" in name else "fr"]))
    assert read("c") == PAIRS * copies


def test_a_folder_whose_names_do_not_pair_says_so(write, read):
    write("c/one.en", "Hi")
    write("c/two.fr", "Salut")
    with pytest.raises(UserError, match="files in both languages, but no two whose names"):
        read("c")
    with pytest.raises(UserError, match="one side only"):
        read(write("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHi\n"))


def test_keys_without_a_translation_are_counted(write, read, caplog):
    write("en.json", '{"a": "Hi", "b": "New", "list": ["One"]}')
    write("fr.json", '{"list": ["Un"], "a": "Salut", "c": "Vieux"}')
    assert read("en.json,fr.json") == [("Hi", "Salut"), ("One", "Un")]
    assert "only one of two files has: 2" in caplog.text


def test_subtitles_are_paired_by_when_they_are_shown(write, read, caplog):
    def cues(*cues):
        return "WEBVTT\n\n" + "".join(f"00:{a:06.3f} --> 00:{b:06.3f}\n{text}\n\n" for a, b, text in cues)

    write("a.en.vtt", cues((1, 2, "Feed the"), (2, 3, "cat."), (4, 5, "Hi."), (5, 6, "Go."), (9, 10, "Alone.")))
    write("a.fr.vtt", cues((1.1, 3.2, "Nourris\nle chat."), (4, 6.1, "Salut, va."), (9.9, 15, "Seul.")))
    assert read("a.en.vtt,a.fr.vtt") == [("Feed the cat.", "Nourris le chat."), ("Hi. Go.", "Salut, va.")]
    assert "only one of two files has: 2" in caplog.text


def term(text, status=""):
    return f"<tig><term>{text}</term><termNote type='normativeAuthorization'>{status}</termNote></tig>"


def compiled():
    file = polib.pofile(catalogue('msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "é"\n'))
    return file.to_binary()


@pytest.mark.parametrize(
    ("name", "content", "pairs"),
    [
        (
            "a.tbx",
            f"<martif><termEntry><langSet xml:lang='fr'>{term('chat')}{term('minou', 'deprecatedTerm')}</langSet>"
            f"<langSet xml:lang='en'>{term('cat')}{term('puss')}</langSet></termEntry></martif>",
            [("cat", "chat"), ("puss", "chat")],
        ),
        (
            "a.xml",
            '<dataset><doc><src lang="en"><seg id="1">A</seg><seg id="2">B</seg></src><ref lang="fr">'
            '<seg id="2">b</seg></ref><hyp lang="fr"><seg id="1">x</seg></hyp></doc></dataset>',
            [("B", "b")],
        ),
        (
            "a.ts",
            '<TS language="fr"><message><source>A</source><translation>a</translation></message><message><source>B'
            '</source><translation type="vanished">b</translation></message><message><source>C</source><translation '
            'type="unfinished">c</translation></message></TS>',
            [("A", "a")],
        ),
        ("a.tmx", '<tmx><tu><tuv lang="en"><note>n</note>A</tuv><tuv lang="fr">a</tuv></tu></tmx>', [("A", "a")]),
        ("a.mo", compiled(), [("a", "c"), ("b", "é")]),
        ("a.po", catalogue('msgid "A\\x42"\nmsgstr "\\303"\n"\\251\\\\303"'), [("AB", "é\\303")]),
        ("a.po", catalogue('msgid "A"\nmsgstr "\\351"', charset="ISO-8859-1"), [("A", "é")]),
        (
            "a.txt",
            "# Glossary\ncat\tchat\ta pet\ndog\tchien\tthe same\nrat\trat\n",
            [("cat", "chat"), ("dog", "chien"), ("rat", "rat")],
        ),
        (
            "a.json",
            '[{"talk": [{"en": "A", "fr": "a"}, {"en": "B", "fr": "b"}]}, {"talk": []}]',
            [("A", "a"), ("B", "b")],
        ),
        ("a.jsonl", '{"en": ["A", "B"], "fr": ["a", "b"]}\n' * 2, [("A", "a"), ("B", "b")] * 2),
        ("a.xlf", xliff(units([("A<br/>b<ul><li>c</li><li>d</li></ul>", "e<b>f</b>")])), [("A b c d", "ef")]),
    ],
)
def test_a_file_that_holds_both_sides(name, content, pairs, write, read):
    assert read(write(name, content), inline_codes="drop") == pairs


@pytest.mark.parametrize(
    "make",
    [
        lambda fresh: xliff(units(PAIRS[1:], 'state="needs-translation"') + units(fresh)),
        lambda fresh: xliff(units(PAIRS[1:], 'state-qualifier="fuzzy-match"') + units(fresh, 'state="final"')),
        lambda fresh: (
            "source,target,fuzzy\n" + "".join(f"{a},{b},{(a, b) not in fresh}\n" for a, b in PAIRS[1:] + fresh)
        ),
    ],
)
def test_stale_targets_are_dropped_unless_all_are(make, write, read, caplog):
    assert read(write("a.txt", make(PAIRS[:1]))) == PAIRS[:1]
    assert "stale or unconfirmed: 2" in caplog.text
    caplog.clear()
    assert read(write("a.txt", make([]))) == PAIRS[1:]
    assert "every target is marked" in caplog.text
    assert "Left out" not in caplog.text


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("source,text,translation", "{label},{0},{1}"),
        ("source,text,translation", "https://a.org/{n},{0},{1}"),
        ("source,text,translation", "The book of {n} lids,{0},{1}"),
        ("English,translation,source", "{0},{1},The book of {n} lids"),
        ("src,tgt,input,output", "en,fr,{0},{1}"),
        ("Key,English (master),French - reviewed", "k{n},{0},{1}"),
        ("English (notes),English,French", "A note,{0},{1}"),
        ("", "English,French,{0},{1}"),
        ("", "{1},{0},FR,EN"),
        ("", "ID({n}),{label},{0},{1}"),
    ],
)
def test_columns_are_judged_by_their_values(header, row, write, read):
    rows = [row.format(*pair, n=n, label=["web", "book"][n % 2]) for n, pair in enumerate(PAIRS)]
    assert read(write("a.csv", "\n".join([header, *rows]))) == PAIRS
    if header:
        records = (json.dumps(dict(zip(header.split(","), each.split(","), strict=True))) for each in rows)
        assert read(write("a.jsonl", "\n".join(records))) == PAIRS


def test_a_row_that_names_languages_is_no_header_after_a_gap_either(write, read):
    assert read(write("a.csv", "\n\n".join(f"English,French,{a},{b}" for a, b in PAIRS))) == PAIRS


def test_a_column_of_languages_chooses_among_rows_with_no_header(write, read):
    rows = [
        f"{tag},{source},{target}" for tag in ("fr", "de") for source, target in zip(ROWS["en"], ROWS[tag], strict=True)
    ]
    assert read(write("a.csv", "\n".join(rows))) == PAIRS


def test_a_source_that_hardly_varies_is_refused_and_a_repeated_term_is_not(write, read):
    with pytest.raises(UserError, match=r'"source" hardly varies \(web\).*--source_column'):
        read(write("a.csv", "source,body,target\n" + "".join(f"web,Cat {n},Chat {n}\n" for n in range(12))))
    assert len(read(write("b.csv", "source,target\n" + "".join(f"{'ab'[n % 2]},sens {n}\n" for n in range(12))))) == 12
    with pytest.raises(UserError, match="hardly varies"):
        read(write("c.csv", "source,translation\n" + "".join(f"web,Chat {n}\n" for n in range(12))))


def test_words_that_are_also_language_codes_are_a_pair_above_text_in_other_languages(write, read):
    body = "".join(f"{a}\t{b}\n" for a, b in PAIRS)
    assert read(write("a.tsv", f"is\test\n{body}")) == [("is", "est"), *PAIRS]


def test_a_folder_s_backups_counts_and_settings_are_not_pairs(write, read, caplog):
    for name in ("a.tsv", "a.tsv.bak", "a.tsv~", "a.bak.tsv"):
        write(f"c/{name}", "Hi\tSalut\n")
    for name in ("dict.en.txt", "dict.fr.txt"):
        write(f"c/{name}", "a 30\nb 20\nc 10\n")
    write("c/config.json", '{"input": "data/train.txt", "output": "results"}')
    write("c/one.json", '{"en": "Yes", "fr": "Oui"}')
    assert read("c") == [("Hi", "Salut"), ("Yes", "Oui")]
    assert "files with no such pairs: 6" in caplog.text


def tar(mode):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, text in {"./c/a.en": b"Hi\n", "./c/a.fr": b"Salut\n", "./b.tsv": b"Yes\tOui\n"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
        link = tarfile.TarInfo("link.tsv")
        link.type, link.linkname = tarfile.SYMTYPE, "b.tsv"
        archive.addfile(link)
    return content.getvalue()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz"])
def test_a_tar_archive_is_read_like_a_zip(mode, write, read):
    assert read(write("a.tgz", tar(mode))) == [("Yes", "Oui"), ("Hi", "Salut")]
    assert read("a.tgz:b.tsv") == [("Yes", "Oui")]


@pytest.mark.parametrize(
    ("name", "content"), [("a.tar", tar("w")[:514]), ("a.tar", tar("w")[:2048]), ("a.mo", compiled()[:40])]
)
def test_a_file_cut_short_is_refused(name, content, write, read):
    with pytest.raises(UserError, match="damaged or cut short"):
        read(write(name, content))
