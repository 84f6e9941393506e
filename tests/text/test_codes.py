"""Finding codes, and telling whether a translation has kept them."""

import random

import pytest

from gemma_keras.text import codes

SYNTAXES = [
    *("<br/>", '<a href="x>y" id=3>', "<0>", "<!-- note -->", "&amp;", "&#x2014;"),
    *("%s", "%1$s", "%(n)s", "%@", "%1$@", "%m", "%-10.2f", "%llu", "%*d", "%1", "%name%", "%{name}", "%#@files@"),
    *("{name}", "{}", "{0:.1f}", "{{ user.name }}", "{ $user }", "{% if x %}", "{day, date, short}", "${x}", "$NAME"),
    *('<a download href="x">', "<%= name %>", "${user.name()}", "{0,-10}", "%<PRIu64>", "@:menu.save", "@.lower:save"),
    *("https://example.org/a_(b)?c=1&d=%20", "www.example.org", "`a <b> c`", "``x``", ":py:func:`open`"),
]


def spelt(text):
    return [code.text for code in codes.find(text)]


@pytest.mark.parametrize("code", SYNTAXES)
def test_each_syntax_is_one_code(code):
    source = f"Open {code}, then close it."
    assert spelt(source) == spelt(f"请访问{code}查看") == spelt(f"여기{code}에서") == [code]
    assert codes.are_kept(source, f"Ouvrez {code}.")
    assert not codes.are_kept(source, "Ouvrez.")
    assert codes.lost(source, source, "Ouvrez.")


@pytest.mark.parametrize(
    "text",
    [
        "50% of them",
        "50%off",
        "10%-a",
        "`a' or `b'",
        "<Entrée>",
        "a < b and c > d",
        "{ a b }",
        "<me@host.org>",
        "US$5 or $5",
        "[a] (b)",
        "R&D;",
    ],
)
def test_ordinary_text_has_no_codes(text):
    assert spelt(text) == []


def test_links_and_plurals_keep_their_words_outside_their_codes():
    assert spelt("See [the *guide*](docs/a.md) and ![a map](m.png).") == ["[", "](docs/a.md)", "![", "](m.png)"]
    plural = "{n, plural, =0 {No files} other {# files in {folder}}} (#1)"
    assert spelt(plural) == ["{n, plural, =0 {", "} other {", "#", "{folder}", "}}"]


@pytest.mark.parametrize(
    ("source", "output", "kept"),
    [
        ("<a>1</a> <b>2</b>", "<b>2</b> <a>1</a>", True),
        ("<a>1</a> <b>2</b>", "<a>1 <b></a>2</b>", False),
        ("<a>1</a>", "</a>1<a>", False),
        ('<g id="1">1</g>', '<g id="3">1</g>', False),
        ("%s of %d", "%d : %s", False),
        ("%1$s of {name}", "{name} : %1$s", True),
        ("{name}", "{name} {name}", False),
        ("Hello", "Bonjour %s", False),
        ("Up 5%", "%5 artış", True),
        ("Summer", "L&apos;été", True),
        ("%s has %d", "%2$d a %1$s", True),
        ("%s has %d", "%1$d a %2$s", False),
        ("%d%% done", "%d% fait", False),
        ("%1%2", "%1", False),
        ("See example.org", "Voir www.example.org", True),
        ("See it", "Voir www.example.org", False),
        ("{% if x %}a{% endif %}", "{% endif %}a{% if x %}", False),
        ("<ul><li>a</li></ul>", "<li>a</li><ul></ul>", False),
    ],
)
def test_what_counts_as_kept(source, output, kept):
    assert codes.are_kept(source, output) == kept


@pytest.mark.parametrize(
    ("source", "target", "differ"),
    [
        ("%s of %d", "%2$d : %1$s", False),
        ("See https://example.org/en", "Voir https://example.org/fr", False),
        ("{n, plural, one {# a} other {# b}}", "{n, plural, one {# a} few {# b} other {# c}}", False),
        ("Cannot open %s: %m", "Impossible d'ouvrir %s", True),
        ("Hello {name}", "Bonjour {nom}", True),
    ],
)
def test_a_persons_translation_may_differ_as_translating_calls_for(source, target, differ):
    assert codes.disagree(source, target) == differ


def test_placing_codes_always_gives_a_sound_text():
    chance = random.Random(0)
    junk = ["mot", "<", ">", "{", "}", "%", "$", "`", "[", "](", ")", "&", " ", "s", "</b>", "%d", "https://"]
    for _ in range(500):
        parts = chance.choices([*SYNTAXES, *["word"] * 20], k=chance.randint(1, 6))
        for opening, closing in chance.sample([("<b>", "</b>"), ("[", "](a.md)")], chance.randint(0, 2)):
            place = chance.randrange(len(parts))
            parts[place] = f"{opening}{parts[place]} word{closing}"
        source, output = " ".join(parts), "".join(chance.choices(junk, k=chance.randint(0, 12)))
        assert codes.are_kept(source, codes.place(source, output)), (source, output)
    assert codes.place("Save %s", "Gagnez 50 % & 5 $") == "Gagnez 50 % & 5 $ %s"
    assert codes.place("Press <b>Save</b> now.", "Cliquez Enregistrer maintenant.") == (
        "Cliquez <b>Enregistrer</b> maintenant."
    )


@pytest.mark.parametrize("output", ["Voir <em>ici</em</em>.", "Voir <em<em>ici</em>.", "Voir <em>ici</</em>."])
def test_half_a_tag_is_a_surplus_code_unless_the_source_has_one(output):
    source = "See <em>here</em>."
    assert not codes.are_kept(source, output)
    assert codes.remove(output, codes.surplus(source, output)) == "Voir <em>ici</em>."
    assert codes.are_kept("If a <b, see <em>here</em>.", "Si a <b, voir <em>ici</em>.")
