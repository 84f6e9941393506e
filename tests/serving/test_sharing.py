"""No request may take so much of the engine that another has to wait for it."""

import dataclasses
import random

import pytest

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.inference import shapes, step
from gemma_keras.inference.constraints import Rules
from gemma_keras.inference.translation import Pipeline
from gemma_keras.serving.worker import Busy, Worker
from gemma_keras.text import codes, fragments, segments
from gemma_keras.text.languages import Direction
from tests.inference.scripted import answer_with

TERMS = {f"t{number}": f"un terme bien plus long {number}" for number in range(60)}
AWKWARD = {
    "tags": "".join(f"<{number}>a</{number}>" for number in range(150)),
    "nested tags": "".join(f"<{n}>a " for n in range(100)) + "".join(f"</{n}>" for n in reversed(range(100))) + " a",
    "placeholders": " ".join(f"a {{{number}}}" for number in range(200)),
    "terms": " ".join(TERMS),
    "sentence": "the dog sleeps, " * 200,
    "word": "ab" * 500,
    "address": f"See https://example.org/{'ab/' * 300} now.",
}


@pytest.mark.parametrize("source", AWKWARD.values(), ids=AWKWARD)
def test_an_awkward_segment_needs_only_the_shapes_that_are_warm_and_keeps_its_codes(two_way_model, monkeypatch, source):
    resources = two_way_model.resources.extended(Direction(), glossary=TERMS)
    requests = answer_with(monkeypatch, lambda _: "Non.")
    pipeline = Pipeline(
        dataclasses.replace(two_way_model, resources=resources), DecodeConfig(decode_batch_size=8), bounded=True
    )
    [result] = pipeline.translate([source])
    assert codes.are_kept(source, result.text)
    assert "too_long" in result.problems
    for request in requests:
        rules = Rules.of(request)
        assert len(request.prompt) + 4 * request.longest < shapes.TOKENS
        assert len(rules.token) <= shapes.MOST_NODES
        assert len(rules.once) <= shapes.MOST_PHRASES


def test_outside_the_server_only_a_sentence_with_too_many_codes_is_cut(two_way_model):
    pipeline = Pipeline(two_way_model, DecodeConfig(decode_batch_size=8))
    assert pipeline.prepare(AWKWARD["sentence"], 1).split.pieces == [AWKWARD["sentence"].strip()]
    assert len(pipeline.prepare(AWKWARD["tags"], 1).split.pieces) > 1


def test_fragments_fit_and_lose_nothing():
    draw = random.Random(0)
    parts = ["<b>", "</b>", "<i>", "</i>", "[u]", "[/u]", "[", "](x.md)", "%s ", "{a}", "word", " ", ", ", "é", "`a b`"]
    for _ in range(60):
        source = "".join(draw.choices(parts, k=40)).strip()
        split = fragments.within(segments.Pieces([source], next), lambda text: len(text) <= 30)
        assert all(0 < len(piece) <= 30 for piece in split.pieces)
        assert split.join(iter(split.pieces)) == source
        shouted = split.join(piece.replace("word", "WORD") for piece in split.pieces)
        assert shouted == source.replace("word", "WORD")
        assert codes.are_kept(source, shouted)


def test_a_sentence_is_cut_at_a_comma_and_not_within_a_pair_that_fits():
    sentence = "When <b>the dog, or the cat</b> sleeps, we all go out to the old market"
    split = fragments.within(segments.Pieces([sentence], next), lambda text: len(text) <= 45)
    assert split.pieces == ["When <b>the dog, or the cat</b> sleeps,", "we all go out to the old market"]


@pytest.mark.parametrize("words", [1, 12], ids=["rows", "cache"])
def test_a_large_request_leaves_a_row_and_some_cache_for_the_next_caller(two_way_model, monkeypatch, words):
    pipeline = Pipeline(two_way_model, DecodeConfig(decode_batch_size=8), bounded=True)
    monkeypatch.setattr(pipeline, "step", list)  # No search ever ends.
    worker, engine = Worker(lambda: pipeline, 1000), pipeline.engine
    worker.submit([Pair(f"{'the dog ' * words}{number}", "") for number in range(1000)])
    for _ in range(20):
        worker._step(list(worker._submissions))
    assert 1 < engine.pending < engine.width
    assert sum(map(engine.share_of_cache, engine._waiting)) < 0.8


def test_a_step_takes_on_only_a_few_segments_that_need_no_search(two_way_model):
    pipeline = Pipeline(two_way_model, DecodeConfig(decode_batch_size=8), bounded=True)
    worker = Worker(lambda: pipeline, 1000)
    worker.submit([Pair("Hello", "")] * 1000)
    worker._step(list(worker._submissions))
    assert 990 < worker.queued < 1000


def test_a_request_that_fills_the_queue_does_not_turn_small_ones_away():
    worker, pair = Worker(lambda: None, 100), Pair("Hi", "")
    worker.submit([pair] * 100)
    with pytest.raises(Busy):
        worker.submit([pair] * 60)
    for _ in range(5):
        worker.submit([pair] * 20)
    with pytest.raises(Busy):
        worker.submit([pair])


def test_a_prompt_cannot_be_cut_so_a_long_one_is_refused(two_way_model):
    pipeline = Pipeline(two_way_model, DecodeConfig(decode_batch_size=8), bounded=True)
    worker = Worker(lambda: pipeline, 10)
    refused = worker.submit([Pair("the dog " * 200, "", whole_prompt=True)])
    worker._step(list(worker._submissions))
    assert isinstance(refused.exception(0), UserError)


@pytest.mark.parametrize(
    ("q", "message"),
    [
        ("Hi. " * 30_000, "100,000 characters"),
        ("{n, select, other {a}} " * 500, "10,000 characters"),
        ("Hi\n" * 101, "100 segments"),
        ([""] * 101, "101 texts"),
    ],
    ids=["line", "message", "lines", "list"],
)
def test_what_would_be_slow_to_take_apart_is_refused(scripted_server, q, message):
    with scripted_server(max_queue=100) as server:
        assert message in server.call("translate", 413, q=q)["error"]


def test_html_that_would_be_read_again_from_each_unclosed_tag_is_refused(scripted_server):
    with scripted_server() as server:
        for unclosed in ("<a ", "<!--a>", "<a b='>' "):
            assert "never ends" in server.call("translate", 400, q=unclosed * 3000, format="html")["error"]
        script = "<script>" + "a<b;" * 3000
        assert server.translate(script, format="html") == script


def test_a_warm_pipeline_compiles_nothing_for_an_awkward_segment(preset):
    model = gemma_keras.load(preset("gemma1"))._loaded()
    pipeline = Pipeline(
        model, DecodeConfig(decoding="beam", beam_size=2, decode_batch_size=8, max_new_tokens=6), bounded=True
    )
    pipeline.warm_up()
    programs = [program.jitted(model.network.decoder.kernels) for program in (step.step, step.prefill)]
    before = [program._cache_size() for program in programs]
    pipeline.translate([" ".join(f"a {{{number}}}" for number in range(20)), AWKWARD["word"]])
    assert [program._cache_size() for program in programs] == before


def test_a_long_text_is_cut_at_every_sentence():
    sentences = [f"The dog sees {number} apples, e.g. red ones." for number in range(400)]
    assert segments.split(" ".join(sentences), "en", 100).pieces == sentences
