import datetime

import openpyxl
import pytest

from gemma_keras.errors import UserError

PAIRS = [("Hello, you.", "Salut, toi."), ("It is summer.", "C'est l'été.")]
TSV = "Hello, you.\tSalut, toi.\nIt is summer.\tC'est l'été.\n"
CSV = '"Hello, you.","Salut, toi."\nIt is summer.,C\'est l\'été.\n'


@pytest.mark.parametrize(
    "header",
    [
        "en\tfr",
        " EN-US \tfr_FR",
        "eng_Latn\tfra_Latn",
        "Anglais\tFrançais",
        "Source (en-US)\tTarget (fr-FR)",
        "English words/sentences\tFrench words/sentences",
        "src_en\ttgt_fr",
        "sourceText\ttargetText",
        "text\ttranslation",
        "English\tTranslation",
        "sentence1\tsentence2",
        "My glossary\n\nen\tfr",
        "Made by\tAnn\n\nen\tfr\n\t\n-----",
        "# exported today",
        "My glossary\t\n\t",
    ],
)
def test_headers_and_titles_are_not_pairs(header, write, read):
    assert read(write("a.tsv", f"{header}\n{TSV}")) == PAIRS


@pytest.mark.parametrize(
    "row",
    ["Hi\tSalut", "No\tNon", "English\tAnglais", "Source\tSource", "Sentence\tPhrase", "Source code\tCode source"],
)
def test_a_first_pair_that_resembles_a_header_is_kept(row, write, read):
    assert read(write("a.tsv", f"{row}\n{TSV}")) == [tuple(row.split("\t")), *PAIRS]


def test_a_later_pair_that_reads_as_a_header_is_kept(write, read):
    assert read(write("a.tsv", TSV + "source\tcible\n")) == [*PAIRS, ("source", "cible")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", TSV.replace("\t", ";")),
        ("a.csv", TSV.replace("\t", "|")),
        ("a.csv", TSV),
        ("a.csv", CSV.replace('","', '", "').replace("\n", "  \n")),
        ("a.txt", "en,fr\n" + CSV),
        ("a.txt", TSV.replace("\t", " ||| ")),
        ("a.tsv", TSV.replace("\n", "\r")),
        ("a.tsv", TSV.replace("\n", "\t\n\n")),
        ("fra.txt", TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: somebody #1\n")),
        ("a.tsv", "12\tHello, you.\t345\tSalut, toi.\n13\tIt is summer.\t346\tC'est l'été.\n"),
        ("a.tsv", "id\tfr\tnote\ten\n1\tSalut, toi.\tfine\tHello, you.\n2\tC'est l'été.\t\tIt is summer.\n"),
    ],
)
def test_tables_as_people_save_them(name, content, write, read):
    assert read(write(name, content)) == PAIRS


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ('"Hi," he said.\t« Salut »\nYes\tOui\n', ('"Hi," he said.', "« Salut »")),
        ('"Hi there.\t"Salut.\nBye."\tAdieu."\n', ('"Hi there.', '"Salut.')),
        ('"Hi."\t« Salut. »\nYes\tOui\n', ('"Hi."', "« Salut. »")),
        ('"Say ""hi""."\tSalue.\nYes\tOui\n', ('Say "hi".', "Salue.")),
        ('Hi\t"Salut\ntoi"\nYes\tOui\n', ("Hi", "Salut\ntoi")),
        ('"Hi"\t"Salut"\n"Yes"\t"Oui"\n', ("Hi", "Salut")),
        ('"Hi, you"\t"Salut, toi"\nYes sir\t"Oui, monsieur"\n', ("Hi, you", "Salut, toi")),
    ],
)
def test_quotes_in_a_tsv_are_text_or_quoting(content, first, write, read):
    assert read(write("a.tsv", content))[0] == first


def test_quoting_is_found_when_the_first_quote_comes_late(write, read):
    assert read(write("a.tsv", TSV * 15_000 + '"Say ""hi""."\tSalue.\n'))[-1] == ('Say "hi".', "Salue.")


def test_rows_that_name_their_languages_are_turned_or_left_out(write, read, caplog):
    write("a.csv", "sourceLang,targetLang,sourceString,targetString\nen,fr-FR,a,b\nfr,en,c,d\nen,de,e,f\n")
    assert read("a.csv") == [("a", "b"), ("d", "c")]
    assert "other languages: 1 (first: a.csv:4)" in caplog.text
    with pytest.raises(UserError, match="present: en, fr-FR, fr, de"):
        read("a.csv", target_lang="ja")


def test_without_a_header_the_languages_choose_among_columns_of_text(write, read):
    english, french = "The children play in the garden.", "Les enfants jouent dans le jardin."
    write("a.tsv", f"Die Kinder spielen im Garten.\t{french}\t{english}\n" * 3 + "Ja.\tMais oui.\tOh yes.")
    assert read("a.tsv") == [(english, french)] * 3 + [("Oh yes.", "Mais oui.")]
    with pytest.raises(UserError, match="--source_column"):
        read(write("b.tsv", f"{english}\t{french}\t{french}\n" * 4 + "Oh yes.\tMais oui.\tSi."))


def test_flags_settle_an_ambiguous_table(write, read):
    write("a.csv", "Made today\nLeft,Middle,Right\none cat,eine Katze,un chat\n")
    with pytest.raises(UserError, match="--source_column and --target_column"):
        read("a.csv")
    assert read("a.csv", source_column="left", target_column="Right") == [("one cat", "un chat")]
    assert read(write("b.tsv", TSV), source_column="2") == [pair[::-1] for pair in PAIRS]
    assert read(write("c.tsv", "en\tfr\n" + TSV), source_column="1", target_column="2") == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.tsv", TSV + "no tab here\n", {}, "a.tsv:3: expected 2 columns, and found 1"),
        ("a.tsv", TSV + "a\tstray\ttab\n", {}, "a.tsv:3: expected 2 columns, and found 3"),
        ("a.csv", 'en,fr\n"two\nlines",ok\n"never closed,x\n', {}, "a.csv:4: broken quoting"),
        ("a.tsv", "de\tyor\n" + TSV, {}, "Languages present: de, yor"),
        ("a.csv", "id,fr\n1,Salut\n", {}, "cannot find both"),
        ("a.csv", "1,Hi\n2,Yes\n3,No\n", {}, "no header that says"),
        ("a.csv", "en,fr-CA,fr-BE\na,b,c\n", {}, r"several columns could hold fr: fr-CA \(column 2\)"),
        ("a.csv", "en,fr\na,b\n", {"source_column": "text"}, "--source_column=text is none of its 2 columns: en, fr"),
        ("a.csv", "en,fr\n", {}, "holds no pairs"),
        ("a.txt", "One line.\nAnother line.\n", {}, "one column"),
    ],
)
def test_a_bad_table_names_the_cause(name, content, flags, message, write, read):
    with pytest.raises(UserError, match=message):
        read(write(name, content), **flags)


def save_workbook(name, sheets, hidden=()):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(name)
    return name


@pytest.mark.usefixtures("write")
def test_a_workbook_gives_its_visible_sheets_with_a_header(read, caplog):
    sheets = {
        "Notes": [("Made by", "Ann")],
        "One": [("Glossary",), (), (None, "French", "English"), (None, "Salut", "Hi"), (None, "Seul")],
        "Old": [("en", "fr"), ("stale", "vieux")],
        "Two": [("en", "fr"), (3, 2.5), (datetime.datetime(2024, 5, 1), "#N/A"), ("a_x000D_\nb", True)],
    }
    name = save_workbook("a.xlsx", sheets, hidden=["Old"])
    assert read(name) == [("Hi", "Salut"), ("", "Seul"), ("3", "2.5"), ("2024-05-01", ""), ("a\nb", "TRUE")]
    assert "have no such header: 2" in caplog.text
    with pytest.raises(UserError, match="Languages present"):
        read(name, target_lang="de")


@pytest.mark.usefixtures("write")
def test_sheets_with_no_header_are_chosen_by_name(read):
    name = save_workbook("a.xlsx", {"One": PAIRS[:1], "Two": PAIRS[1:]})
    with pytest.raises(UserError, match=r"a\.xlsx:One, a\.xlsx:Two"):
        read(name)
    assert read("a.xlsx:Two") == PAIRS[1:]
