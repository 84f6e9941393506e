"""What training prompts show of the memory and the glossary."""

import pytest

from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.resources import Resources
from gemma_keras.data.teaching import Teacher
from gemma_keras.data.template import Template
from gemma_keras.text.glossary import Term
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match
from tests import tiny_models

PAIRS = list({pair.source: pair for pair in demo_pairs(600, 0)}.values())
TEMPLATE = Template(prefix="Translate this into French:\n", suffix="\n", matches=1, terms=True)


def prompts(glossary=None, max_seq_len=256, seed=0):
    resources = Resources().extended(Direction(), memory=PAIRS, glossary=glossary)
    teacher = Teacher(resources, lambda: PAIRS, Encoder(tiny_models.vocabulary(), TEMPLATE), max_seq_len, seed)
    return [[part.split("\n") for part in teacher.render(pair).split("\n\n")] for pair in PAIRS]


def test_the_layout_of_a_prompt():
    matches, terms = [Match("Best", "Meilleur"), Match("Next", "Suivant")], [Term("cats", ("chat", "matou"))]
    assert TEMPLATE.render("Two cats", matches, terms) == "Next\nSuivant\n\nBest\nMeilleur\n\ncats\nchat\n\nTwo cats"
    assert TEMPLATE.render("Two cats") == "Two cats"


def test_a_pair_is_never_its_own_match_and_some_prompts_are_bare():
    rendered, memory = prompts(), {(pair.source, pair.target) for pair in PAIRS}
    assert sum(len(parts) == 1 for parts in rendered) / len(PAIRS) == pytest.approx(0.15, abs=0.05)
    for pair, (*shown, _) in zip(PAIRS, rendered, strict=True):
        assert pair.source not in [left for left, _ in shown]
    assert sum(tuple(parts[0]) in memory for parts in rendered) > 0.7 * len(PAIRS)
    assert rendered == prompts() != prompts(seed=1)


def test_every_term_shown_is_in_the_source_shown_and_in_the_reference():
    shown, disguised = [], 0
    for pair, (*examples, [source]) in zip(
        PAIRS, prompts([("cat", "matou"), ("cat", "chat"), ("dog", "cabot")]), strict=True
    ):
        terms = [example for example in examples if " " not in example[0]]
        assert all(left in source and right in pair.target for left, right in terms)
        assert terms or source == pair.source
        shown, disguised = shown + terms, disguised + (source != pair.source)
    assert ["cat", "chat"] in shown
    assert len({left for left, _ in shown}) > 10
    assert 0.05 < disguised / len(PAIRS) < 0.25


def test_matches_give_way_before_a_pair_is_too_long():
    vocabulary, rendered = tiny_models.vocabulary(), prompts(max_seq_len=40)
    encoder = Encoder(vocabulary, TEMPLATE)
    with_context = [(pair, parts) for pair, parts in zip(PAIRS, rendered, strict=True) if len(parts) > 1]
    assert 0 < len(with_context) < 0.8 * len(PAIRS)
    for pair, parts in with_context:
        [prompt] = encoder.prompt_lists(["\n\n".join(map("\n".join, parts))])
        assert len(prompt) + len(vocabulary.encode(pair.target)) + 1 <= 40
