import json
import random
import subprocess
import sys

import pytest

from gemma_keras.config import DataConfig
from gemma_keras.corpus.inspection import describe
from gemma_keras.corpus.split import load_corpus
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction

ENGLISH = "We spent the whole day by the river with the children and their friends."
FRENCH = "Nous avons passé toute la journée au bord de la rivière avec les enfants."
GERMAN = "Wir haben den ganzen Tag mit den Kindern und ihren Freunden am Fluss verbracht."
FAULTS = [
    ((ENGLISH, FRENCH), None),
    (("Stop <end_of_turn>", "Arrête, c'est l'été\u00a0! <end_of_turn>"), None),
    (("Alone", " "), "empty_side"),
    ((ENGLISH, FRENCH), "duplicate"),
    (("Paris", "Paris"), "identical_sides"),
    (("Summer", "Été".encode().decode("cp1252")), "mojibake"),
    (("Tea", "Th\ufffd"), "mojibake"),
    ((FRENCH, ENGLISH), "swapped_languages"),
    ((ENGLISH, GERMAN), "wrong_language"),
    (("Yes.", FRENCH), "length_ratio"),
    (("Hello {name}.", "Bonjour {nom}."), "codes_disagree"),
]


def tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def numbered(count):
    return [(f"cat {number}", f"chat {number}") for number in range(count)]


def sides(data, target_lang="fr", **flags):
    with load_corpus(DataConfig(data=data, **flags), Direction("en", target_lang)) as corpus:
        train, validation = (
            [(pair.source, pair.target) for pair in side] for side in (corpus.train(), corpus.validation())
        )
        assert (len(train), len(validation)) == (corpus.train_count, corpus.validation_count)
        return train, validation


@pytest.mark.parametrize("clean", [False, True])
def test_each_fault_is_counted_and_only_the_useless_dropped_unasked(clean, write):
    config = DataConfig(data=write("a.tsv", tsv(pair for pair, _ in FAULTS)), clean=clean, validation_fraction=0)
    expected = [
        (f"a.tsv:{line}", reason)
        for line, (_, reason) in enumerate(FAULTS, 1)
        if reason in ("empty_side", "duplicate") or (clean and reason)
    ]
    with load_corpus(config, Direction()) as corpus:
        assert [(pair.origin, reason) for pair, reason in corpus.dropped()] == expected
        counts, reasons = json.loads(json.dumps(corpus.counts())), [reason for _, reason in FAULTS if reason]
        assert {reason: counts[reason] for reason in reasons} == {reason: reasons.count(reason) for reason in reasons}
        assert counts["train"] + len(expected) == counts["read"] == len(FAULTS)
        assert ("--clean drops them" in corpus.summary()) != clean


def test_the_length_ratio_is_fair_to_chinese(write):
    fair = ("The committee postponed its decision because of insufficient information.", "委员会因资料不足推迟决定。")
    unfair = ("It was put off.", "委员会因为资料不足而推迟了决定并要求各部门在下个月以前提交新的报告。")
    assert sides(write("a.tsv", tsv([fair, unfair])), target_lang="zh", clean=True, validation_fraction=0)[0] == [fair]


def test_a_response_may_have_any_length_and_language(write):
    assert sides(write("a.jsonl", json.dumps({"prompt": "Go.", "response": GERMAN})), clean=True)[0] == [
        ("Go.", GERMAN)
    ]


def test_languages_are_sampled_for_the_report_and_all_checked_for_cleaning(write):
    write("a.tsv", tsv([*numbered(6001), (ENGLISH, GERMAN)]))
    with load_corpus(DataConfig(data="a.tsv"), Direction()) as corpus:
        assert corpus.counts()["wrong_language"] == 0
        assert "checked on a sample" in corpus.summary()
    with load_corpus(DataConfig(data="a.tsv", clean=True), Direction()) as corpus:
        assert corpus.counts()["wrong_language"] == 1
        assert "sample" not in corpus.summary()


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_exact_keeps_sources_together_and_keeps_the_order(seed, write):
    rng = random.Random(seed)
    pairs = [(f"cat {rng.randrange(600)}", f"chat {number}") for number in range(1230)]
    train, validation = sides(write("a.tsv", tsv(pairs)), seed=seed)
    assert len(validation) == 123
    held = {source for source, _ in validation}
    assert train == [(source, target) for source, target in pairs if source not in held]
    assert validation == [(source, target) for source, target in pairs if source in held]


def test_the_split_follows_the_seed_and_not_the_order_of_the_file(write):
    write("a.tsv", tsv(numbered(100)))
    write("b.tsv", tsv(numbered(100)[::-1]))
    assert sides("a.tsv", seed=1)[1] == sides("b.tsv", seed=1)[1][::-1] != sides("a.tsv", seed=2)[1]


@pytest.mark.parametrize(
    ("sources", "fraction", "held"),
    [("a", 0.9, 0), ("ab", 0.9, 1), ("aaaa", 0.9, 0), ("aaabbb", 0.4, 3), ("abc", 0, 0)],
)
def test_the_split_comes_as_near_as_it_can_and_leaves_something_to_train_on(sources, fraction, held, write):
    write("a.tsv", tsv((source, f"chat {number}") for number, source in enumerate(sources)))
    assert len(sides("a.tsv", validation_fraction=fraction)[1]) == held


def test_validation_data_replaces_the_split_and_its_sources_leave_training(write):
    write("a.tsv", tsv(numbered(30)))
    held = [("cat 1", "minou"), *numbered(30)[2:3], *numbered(30)[20:]]
    config = DataConfig(data="a.tsv", validation_data=write("b.tsv", tsv(held)), max_pairs=4)
    with load_corpus(config, Direction()) as corpus:
        assert [pair.source for pair in corpus.train()] == ["cat 0", "cat 3"]
        assert [(pair.source, pair.target) for pair in corpus.validation()] == held
        assert [reason for _, reason in corpus.dropped()] == ["in_validation"] * 2


def test_iterations_can_be_repeated_and_interleaved(write):
    with load_corpus(
        DataConfig(data=write("a.tsv", tsv(numbered(1700))), validation_fraction=0), Direction()
    ) as corpus:
        twice = [(first[:2], second[:2]) for first, second in zip(corpus.train(), corpus.train(), strict=True)]
    assert twice == [(pair, pair) for pair in numbered(1700)]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", {}, "a.tsv holds no pairs"),
        ("Hi\tSalut\n", {"validation_data": "a.tsv"}, "left to train on"),
    ],
)
def test_nothing_to_train_on_is_an_error(content, flags, message, write):
    with pytest.raises(UserError, match=message):
        sides(write("a.tsv", content), **flags)


def test_the_report_shows_columns_lengths_and_examples(write):
    write("a.tsv", "Title\nEnglish\tFrench\n" + tsv([("Red \x1b[31m\u202e", "Rouge"), *(pair for pair, _ in FAULTS)]))
    report = " ".join(describe(DataConfig(data="a.tsv", validation_fraction=0), Direction()).split())
    assert 'source from "English", target from "French"' in report
    assert "Left out title rows: 1 (first: a.tsv:1)" in report
    assert "64 to 127 3 ################## 4 ########################" in report
    assert "identical sides 1 kept; --clean drops them a.tsv:8 source: Paris target: Paris" in report
    assert r"Red \x1b[31m\u202e" in report
    assert report.isprintable()


def test_a_corpus_with_nothing_left_still_gets_its_report(write):
    swapped = [(f"{number}. {FRENCH}", f"{number}. {ENGLISH}") for number in range(12)]
    report = describe(DataConfig(data=write("a.tsv", tsv(swapped)), clean=True), Direction())
    assert "0 for training" in report
    assert "The sides look swapped" in report


def test_inspect_says_whether_matches_will_pay(write):
    alike = [(f"could not open the file number {number}", f"fichier {number}") for number in range(3)]
    unlike = [(ENGLISH, FRENCH), ("Yes, please.", "Oui, merci."), ("A red kite", "Un milan royal")]
    for pairs, share, advice in ((alike + unlike, "50%", "is likely"), (unlike, " 0%", "is unlikely")):
        report = describe(DataConfig(data=write("a.tsv", tsv(pairs)), validation_fraction=0), Direction())
        assert f"{share} of sources have a close match" in report
        assert f"--matches {advice} to pay" in report


def test_inspecting_a_text_file_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.tsv").write_text(tsv(numbered(3)))
    program = (
        "import sys; from gemma_keras.config import DataConfig; from gemma_keras.corpus.inspection import describe;"
        "from gemma_keras.text.languages import Direction;"
        "describe(DataConfig(data=sys.argv[1]), Direction()); print(*sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "a.tsv"], capture_output=True, text=True, check=True
    )
    assert not {"keras", "jax", "tensorflow", "datasets", "pyarrow", "openpyxl", "ftfy"} & set(run.stdout.split())
