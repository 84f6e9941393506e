"""Cutting long text and ICU messages into pieces, and joining their translations."""

import random

import pytest

from gemma_keras.text import segments


def translated(source, translate=str.upper, language="en", longest=20):
    split = segments.split(source, language, longest)
    return split.pieces, split.join(map(translate, split.pieces))


def test_a_long_text_is_cut_into_sentences_and_keeps_its_spacing():
    pieces, text = translated(" Dr. Smith came.  She sat down.\n\nIt cost 3.5 euros! ")
    assert pieces == ["Dr. Smith came.", "She sat down.", "It cost 3.5 euros!"]
    assert text == " DR. SMITH CAME.  SHE SAT DOWN.\n\nIT COST 3.5 EUROS! "
    assert translated("She came. She sat.")[0] == ["She came. She sat."]


@pytest.mark.parametrize(
    "whole", ["<b>She came. She sat.</b> Then.", "Run `stop now. Then go` first.", "[Go on. Now](a.md)!"]
)
def test_nothing_is_cut_inside_a_code_or_a_pair(whole):
    assert translated(f"It rained. {whole} It ended.")[0] == ["It rained.", whole, "It ended."]


def test_sentences_without_spaces_get_them_where_the_translation_needs_them():
    source = "雨が降った。彼女は座った。"
    assert translated(source, lambda _: "Done.", "ja", 5)[1] == "Done. Done."
    assert translated(source, lambda _: "好。", "ja", 5)[1] == "好。好。"


def test_only_a_plurals_branches_are_translated():
    source = "Hi {n}, {k, plural, =0 {no file} other {# files of {who, select, me {mine} other {his #}} }}."
    pieces, text = translated(source, lambda piece: piece.replace("i", "}" if "no" in piece else "!"), longest=200)
    assert pieces == ["Hi {n}, {n1}.", "no file", "{n1} files of {n}", "mine", "his {n}"]
    assert text == "H! {n}, {k, plural, =0 {no fle} other {# f!les of {who, select, me {m!ne} other {h!s #}} }}."


def test_codes_alone_are_not_translated():
    assert translated("%s: <b>{name}</b>") == ([], "%s: <b>{name}</b>")


def test_any_text_survives_being_cut_and_joined():
    chance = random.Random(0)
    parts = ["One two.", " ", "\n", "<b>", "</b>", "{n, plural, one {", "} other {", "}}", "#", "{n}", "%s", "Go!", "é"]
    for _ in range(1000):
        source = "".join(chance.choices(parts, k=chance.randint(0, 14)))
        assert translated(source, str)[1] == source


def test_a_line_that_starts_a_sentence_is_a_piece_and_a_wrapped_line_is_not():
    source = 'Usage:\n  Run <b>it\nNow</b> and\n  wait for\n"it".\n\n{\nDone'
    assert translated(source, longest=400) == (
        ["Usage:", 'Run <b>it Now</b> and wait for "it".', "Done"],
        source.upper(),
    )
    assert translated("Close the\nlid", lambda _: "Fermez bien le couvercle")[1] == "Fermez bien le\ncouvercle"


def test_tags_around_a_whole_text_are_not_shown_and_do_not_keep_it_from_being_cut():
    assert translated("<a> <b>It is long. It goes on and on.</b></a>") == (
        ["It is long.", "It goes on and on."],
        "<a> <b>IT IS LONG. IT GOES ON AND ON.</b></a>",
    )
    assert translated("<a>One</a> <b>two</b>")[0] == ["<a>One</a> <b>two</b>"]


def test_the_number_of_a_heading_is_not_shown_unless_it_may_be_an_ordinal():
    assert translated("3.1. Tables") == (["Tables"], "3.1. TABLES")
    assert translated("1. Mai", language="de")[0] == ["1. Mai"]


def test_an_unpaired_quotation_mark_stays_with_its_sentence():
    pieces, _ = translated("""It was deep," she said of the cut. "I told them: 'Call a doctor!'" Ann added.""")
    assert pieces[:2] == ['It was deep," she said of the cut.', """"I told them: 'Call a doctor!'\""""]


def test_a_long_quotation_is_cut_at_its_full_stops():
    pieces, text = translated('Ann said: "Dr. Lee came. She sat down. It was late." Nobody spoke.')
    assert pieces[:2] == ['Ann said: "Dr. Lee came.', "She sat down."]
    assert text == 'ANN SAID: "DR. LEE CAME. SHE SAT DOWN. IT WAS LATE." NOBODY SPOKE.'
