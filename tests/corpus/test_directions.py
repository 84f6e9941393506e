"""Several directions from one corpus, the split that keeps translations together, and weights for inputs."""

import collections
import json
import random

import pytest

import gemma_keras
from gemma_keras import UserError, plaintext
from gemma_keras.config import DataConfig, PromptConfig
from gemma_keras.corpus.inspection import describe
from gemma_keras.corpus.split import load_corpus
from gemma_keras.text.languages import Direction, choose_directions, parse_directions, spell_directions

TEXTS = {"en": ["A cat.", "A dog."], "fr": ["Un chat.", "Un chien."], "de": ["Eine Katze.", "Ein Hund."]}
ROWS = [dict(zip(TEXTS, row, strict=True)) for row in zip(*TEXTS.values(), strict=True)]
THREE = "en:fr,fr:en,en:de"


def tmx(rows):
    units = ("".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in row.items()) for row in rows)
    return f"<tmx><body>{''.join(f'<tu>{unit}</tu>' for unit in units)}</body></tmx>"


def po(tag):
    entries = (f'msgid "{row["en"]}"\nmsgstr "{row[tag]}"\n' for row in ROWS)
    return "\n".join([f'msgid ""\nmsgstr "Language: {tag}\\n"\n', *entries])


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def chat(row, source, target):
    content = [{"type": "text", "source_lang_code": source, "target_lang_code": target, "text": row[source]}]
    return {"messages": [{"role": "user", "content": content}, {"role": "assistant", "content": row[target]}]}


OWN = [
    (row, *sides) for row, fr in zip(ROWS, [("en", "fr"), ("fr", "en")], strict=True) for sides in (fr, ("de", "en"))
]
ALIGNED = {f"c/a.{tag}": "\n".join(texts) + "\n" for tag, texts in TEXTS.items()}
CORPORA = {
    "tmx": ("a.tmx", {"a.tmx": tmx(ROWS)}),
    "table": ("a.csv", {"a.csv": "\n".join(map(",".join, [TEXTS, *(row.values() for row in ROWS)]))}),
    "records": ("a.jsonl", {"a.jsonl": jsonl({"translation": row} for row in ROWS)}),
    "catalogues": ("c", {"c/fr.po": po("fr"), "c/de.po": po("de")}),
    "aligned folder": ("c", ALIGNED),
    "aligned files": (",".join(ALIGNED), ALIGNED),
    "labelled rows": (
        "a.jsonl",
        {"a.jsonl": jsonl({"source": r[s], "target": r[t], "source_lang": s, "target_lang": t} for r, s, t in OWN)},
    ),
    "TranslateGemma": ("a.jsonl", {"a.jsonl": jsonl(chat(*each) for each in OWN)}),
}


@pytest.mark.parametrize(("data", "files"), CORPORA.values(), ids=CORPORA)
def test_one_corpus_feeds_every_direction_and_is_read_once(write, monkeypatch, data, files):
    for name, content in files.items():
        write(name, content)
    opened = collections.Counter()

    def counting(decode):
        return lambda chunks, name, *rest: opened.update([name]) or decode(chunks, name, *rest)

    monkeypatch.setattr(plaintext, "read_text", counting(plaintext.read_text))
    monkeypatch.setattr(plaintext, "read_lines", counting(plaintext.read_lines))

    pairs = gemma_keras.read_pairs(data, directions=THREE)

    assert sorted((pair.source, pair.target, *pair.direction, pair.whole_prompt) for pair in pairs) == sorted(
        (row[source], row[target], source, target, False) for row in ROWS for source, target in parse_directions(THREE)
    )
    assert opened == dict.fromkeys(files, 1)
    first = gemma_keras.read_pairs(data, directions=THREE, max_pairs=1)
    assert sorted(pair.direction for pair in first) == sorted(parse_directions(THREE))


def test_sides_with_no_language_are_the_first_directions_and_never_a_guess_among_several(write):
    data = write("a.tsv", "Un chat.\tA cat.\n")
    pairs = gemma_keras.read_pairs(data, directions="fr:en,en:fr")
    assert [(pair.source, pair.target, *pair.direction) for pair in pairs] == [
        ("Un chat.", "A cat.", "fr", "en"),
        ("A cat.", "Un chat.", "en", "fr"),
    ]
    with pytest.raises(UserError, match=r"a\.tsv does not name both of its languages"):
        gemma_keras.read_pairs(data, target_lang=["fr", "de"])


@pytest.mark.parametrize(
    ("flags", "own", "wanted"),
    [
        ({"target_lang": "de,es"}, "en:fr", "en:de,en:es"),
        ({"target_lang": "German, Spanish"}, "en:fr", "en:de,en:es"),
        ({"target_lang": "Portuguese, Brazil"}, "en:fr", "en:pt-BR"),
        ({"source_lang": "en,fr", "target_lang": "en,fr"}, "en:fr", "en:fr,fr:en"),
        ({"directions": "English:fr, fr:EN,en:fr", "target_lang": "de"}, "en:fr", "en:fr,fr:en"),
        ({}, THREE, THREE),
        ({"source_lang": "en"}, THREE, "en:fr,en:de"),
        ({"target_lang": "en"}, THREE, "fr:en"),
        ({"source_lang": "fr", "target_lang": "de"}, THREE, "fr:de"),
    ],
)
def test_flags_choose_directions(flags, own, wanted):
    assert spell_directions(choose_directions(PromptConfig(**flags), parse_directions(own))) == wanted


@pytest.mark.parametrize(
    ("flags", "message"), [({"directions": "en-fr"}, "SOURCE:TARGET"), ({"target_lang": "de,qq"}, "Unknown language")]
)
def test_bad_directions_are_refused(flags, message):
    with pytest.raises(UserError, match=message):
        choose_directions(PromptConfig(**flags))


def test_a_direction_with_no_pairs_is_named(write):
    with pytest.raises(UserError, match="no en:ja pairs to train on"):
        load_corpus(DataConfig(data=write("a.tmx", tmx(ROWS))), *parse_directions("en:fr,en:ja")).__enter__()


def numbers_on_each_side(config, *directions):
    with load_corpus(config, *directions) as corpus:
        return [{pair.target.split()[-1] for pair in side()} for side in (corpus.train, corpus.validation)]


@pytest.mark.parametrize("directions", ["en:fr,fr:en,en:de", "en:fr,de:fr", "en:fr,fr:de"])
def test_no_translation_of_a_sentence_crosses_the_split(write, directions):
    data = write("a.tmx", tmx({tag: f"{tag} {number}" for tag in TEXTS} for number in range(200)))
    train, validation = numbers_on_each_side(DataConfig(data=data), *parse_directions(directions))
    assert (len(train), len(validation), train & validation) == (180, 20, set())

    held_out = write("b.tmx", tmx([{tag: f"{tag} 7" for tag in parse_directions(directions)[0]}]))
    train, _ = numbers_on_each_side(DataConfig(data=data, validation_data=held_out), *parse_directions(directions))
    assert train == set(map(str, range(200))) - {"7"}


@pytest.mark.parametrize(("key", "form"), [("source", "{}"), ("prompt", "Translate: {}"), ("prompt", "Say\n{}\nagain")])
def test_no_mirror_made_by_hand_crosses_the_split(write, key, form):
    sides = [(f"{a} {number}", f"{b} {number}") for number in range(200) for a, b in (("en", "fr"), ("fr", "en"))]
    data = write("a.jsonl", jsonl({key: form.format(source), "target": target} for source, target in sides))
    train, validation = numbers_on_each_side(DataConfig(data=data), Direction())
    assert (len(train), len(validation), train & validation) == (180, 20, set())


def test_weights_follow_inputs_and_a_repeated_pair_takes_its_heaviest(write):
    files = {"all.tsv": "one\tun\ntwo\tdeux\nbad\tbad\n", "a.en": "two\nsix\n", "a.fr": "deux\nsept\n"}
    data = ",".join(write(name, text) for name, text in files.items())
    for weights in ("0.5,3", "0.5,3,3"):
        with load_corpus(DataConfig(data=data, data_weights=weights, validation_fraction=0), Direction()) as corpus:
            assert corpus.train_weights().tolist() == [0.5, 3, 0.5, 3]
            assert "all.tsv: 3 for training, 0 for validation, 0 dropped; identical sides 1." in corpus.summary()
            assert "a.en,a.fr: 1 for training, 0 for validation, 1 dropped; duplicate 1." in corpus.summary()
    for weights, message in (
        ("1", "each of these 2 inputs"),
        ("1,2,3", "each of"),
        ("1,x", "numbers"),
        ("0,1", "above"),
    ):
        with pytest.raises(UserError, match=message):
            load_corpus(DataConfig(data=data, data_weights=weights), Direction()).__enter__()


def test_inspect_suspects_a_corpus_whose_lengths_do_not_agree(write):
    pairs = gemma_keras.read_pairs("demo", max_pairs=300)
    sources, targets = [pair.source for pair in pairs], [pair.target for pair in pairs]

    def report():
        lines = map("{}\t{}\n".format, sources, targets)
        return describe(DataConfig(data=write("a.tsv", "".join(lines))), Direction())

    assert "--alignment" not in report()
    targets[150:] = random.Random(0).sample(targets[150:], 150)
    assert "may be misaligned. --alignment" in report()
