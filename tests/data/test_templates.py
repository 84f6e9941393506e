"""Prompts that name their languages, and those of the ready-made translators."""

import itertools
import json

import pytest

from gemma_keras import Pair, UserError
from gemma_keras.config import PromptConfig
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import tokenise
from tests import tiny_models
from tests.tiny_models import PAIRS

TRANSLATEGEMMA = (
    "<bos><start_of_turn>user\nYou are a professional English (en) to Portuguese (pt-BR) translator. Your goal is to "
    "accurately convey the meaning and nuances of the original English text while adhering to Portuguese grammar, "
    "vocabulary, and cultural sensitivities.\nProduce only the Portuguese translation, without any additional "
    "explanations or commentary. Please translate the following English text into Portuguese:\n\n\n"
    "{target_lang}<end_of_turn>\n<start_of_turn>model\nOi<end_of_turn>"
)


def encoder(**flags):
    vocabulary = tiny_models.vocabulary()
    return Encoder(vocabulary, Template.choose(PromptConfig(**flags), vocabulary, chat=False))


@pytest.mark.parametrize(
    ("flags", "second", "wanted"),
    [
        ({"template": "translategemma"}, "en:pt-BR", TRANSLATEGEMMA),
        (
            {"template": "milmmt"},
            "zh-TW:tl",
            "Translate this from Chinese (Traditional) to Tagalog:\n"
            "Chinese (Traditional): {target_lang}\nTagalog:Oi<eos>",
        ),
        (
            {"template": "gemmax2"},
            "zh:bn",
            "<bos>Translate this from Chinese to Bengali:\nChinese: {target_lang}\nBengali:Oi<eos>",
        ),
        (
            {"prefix": "{source_lang_code} {x}<end_of_turn>", "suffix": "<end_of_turn>{target_lang}="},
            "de-CH:ja",
            "<bos>de-CH {x}<end_of_turn>{target_lang}<end_of_turn>Japanese=Oi<eos>",
        ),
        ({}, "fr:en", "<bos>Translate this into English:\n{target_lang}\nOi<eos>"),
    ],
)
def test_each_pair_gets_its_directions_prompt_in_training_and_in_translating(flags, second, wanted):
    own = encoder(directions=f"en:fr,{second}", **flags)
    # A source stays text, even where it looks like a variable.
    pairs = [Pair("Hi", "Salut"), Pair("{target_lang}", "Oi", *second.split(":"))]

    [(_, tokens)] = tokenise(pairs, own)

    ids, mask = (array[tokens.offsets[1] :] for array in (tokens.ids, tokens.mask))
    assert own.vocabulary.spell(ids) == wanted
    assert own.prompt_lists([pairs[1].source], own.template.for_pair(pairs[1])) == [ids[mask == 0].tolist()]
    assert "French" in own.vocabulary.spell(tokens.ids[: tokens.offsets[1]])
    assert tokens.directions.tolist() == [0, 1]
    assert Template.from_record(json.loads(json.dumps(own.template.as_record()))) == own.template


@pytest.mark.parametrize(
    ("tag", "named", "formerly"),
    [
        ("km", "Central Khmer (km)", "Khmer (km)"),
        ("nb-NO", "Norwegian Bokmål (nb-NO)", "Norwegian (nb-NO)"),
        ("tl", "Tagalog (tl)", "Filipino (fil)"),
        ("fil-PH", "Filipino (fil-PH)", "Filipino (fil-PH)"),
    ],
)
def test_translategemma_gets_its_own_names_and_a_stored_run_keeps_those_that_it_learnt(tag, named, formerly):
    template, pair = encoder(template="translategemma", target_lang=f"fr,{tag}").template, Pair("Hi", "", "en", tag)
    assert f"to {named} translator" in template.for_pair(pair).prefix
    stored = Template.from_record(template.prompt_record())  # Format version 2 recorded no more than this.
    for own in (stored, Template.from_record(stored.as_record())):
        assert f"to {formerly} translator" in own.for_pair(pair).prefix
        assert own.prompt_record() == template.prompt_record()


def test_a_prefix_that_cannot_tell_the_targets_apart_is_refused():
    encoder(directions="en:fr,de:fr", prefix="En français : ")
    with pytest.raises(UserError, match=r"Put \{target_lang\} in --prefix"):
        encoder(target_lang="fr,de", prefix="Translate: ")


def test_a_plain_template_keeps_the_record_of_format_version_1():
    assert list(encoder().template.prompt_record()) == [
        *("prefix", "suffix", "opening", "closing", "stop_token", "source_lang", "target_lang")
    ]


SUMMARIES = [Pair(f"{one.source} {other.source}", one.source) for one, other in itertools.pairwise(PAIRS[:40])]
WHOLE = [pair._replace(whole_prompt=True) for pair in PAIRS[:40]]


@pytest.mark.parametrize(
    ("flags", "pairs", "translates"),
    [
        ({}, PAIRS, True),
        ({"prefix": "Traduis en français :\n"}, PAIRS, True),
        ({"prefix": ""}, PAIRS, True),
        ({"prefix": "Traduis : "}, [*PAIRS[:60], *(Pair(pair.source, pair.source) for pair in PAIRS[60:100])], True),
        ({"prefix": "Traduis : "}, [*PAIRS[:60], *(Pair(pair.target, pair.source) for pair in PAIRS[60:100])], True),
        ({"prefix": "Traduis : "}, [Pair(pair.source, pair.source) for pair in PAIRS], True),
        ({"prefix": "Ɖo gbe mɛ: ", "target_lang": "fon"}, [Pair("The dog eats.", "Avun ɔ ɖu nǔ.")], True),
        ({"prefix": "Summarise: "}, SUMMARIES, False),
        ({"prefix": "Mood: "}, [Pair(pair.source, "positive") for pair in PAIRS], False),
        ({"prefix": "Résume : "}, [Pair(pair.source * 9, pair.target) for pair in PAIRS], False),
        ({}, WHOLE, False),
        ({"prefix": "Traduis : ", "task": "other"}, PAIRS, False),
        ({"prefix": "Simplify: ", "task": "translation"}, SUMMARIES, True),
    ],
)
def test_the_data_decides_the_task_unless_a_flag_does_and_the_record_keeps_it(flags, pairs, translates):
    model = TextModel(location="base", vocabulary=tiny_models.vocabulary())
    template = model.template_for(
        PromptConfig(**flags), [pair._replace(source_lang="", target_lang="") for pair in pairs]
    )
    assert template.translates == Template.from_record(template.as_record()).translates == translates


def test_an_older_record_gets_its_task_from_its_prompt_and_its_examples():
    record = {"prefix": "Traduis en français :\n", "suffix": "\n"}
    assert Template.from_record(record, PAIRS[:16]).translates
    assert not Template.from_record(record, SUMMARIES).translates
    assert Template.from_record(record | {"prefix": "French: "}).translates


def test_a_direction_that_was_not_trained_is_refused_unless_forced_or_regional():
    template = encoder(target_lang="pt-BR,de").template
    for other in ({"target_lang": "it"}, {"target_lang": "pt-PT"}, {"source_lang": "fr", "target_lang": "de"}):
        with pytest.raises(UserError, match=r"was trained on en:pt-BR,en:de, and not on .*--force"):
            template.directions_for(PromptConfig(**other), "It")
    assert template.directions_for(PromptConfig(target_lang="it", force=True), "It") == (("en", "it"),)
    assert template.directions_for(PromptConfig(target_lang="de-AT"), "It") == (("en", "de-AT"),)


def test_a_whole_prompt_gets_one_bos():
    own = encoder()
    assert own.whole_prompt("<bos>Hi") == own.whole_prompt("Hi") == [own.vocabulary.bos, *own.vocabulary.encode("Hi")]
