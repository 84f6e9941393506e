import json
import math
import re
import shutil

import numpy as np
import pytest
import sentencepiece

import gemma_keras
from gemma_keras.config import ModelConfig
from gemma_keras.formats import loading
from gemma_keras.model import trimming
from tests import small_sizes, tiny_models
from tests.commands_run import write_tsv

TEXTS = [text for pair in tiny_models.PAIRS[:5] for text in (pair.source, pair.target)]


@pytest.fixture(autouse=True)
def small_margin(monkeypatch):
    monkeypatch.setattr(trimming, "LEAST", 0)
    monkeypatch.setattr(trimming, "MARGIN", 40)


@pytest.mark.parametrize("family", ["gemma1", "gemma4"])
def test_the_corpus_tokenises_as_before_and_other_text_still_round_trips(preset, family):
    whole = loading.open_model(ModelConfig(model=str(preset(family))))
    before = whole.vocabulary.tokenizer.tokenize(TEXTS)
    kept = trimming.choose_ids(whole.vocabulary, np.concatenate(before), whole.read("embedding"))
    small = trimming.trim(whole, kept)

    assert len(kept) < 0.7 * whole.vocabulary.size
    assert [kept[ids].tolist() for ids in small.vocabulary.tokenizer.tokenize(TEXTS)] == before
    for text in (tiny_models.PAIRS[-1].target, "日本語 <end_of_turn>\n🙂 ẞ"):
        assert small.vocabulary.decode(small.vocabulary.tokenizer.tokenize([text])[0]) == text
    for name in (name for name in whole.shapes if name.endswith("embedding")):
        assert np.array_equal(small.read(name), whole.read(name)[kept])


def test_the_margin_goes_to_pieces_whose_embeddings_are_like_the_corpuss():
    vocabulary = tiny_models.vocabulary()
    used = np.concatenate(vocabulary.tokenizer.tokenize(TEXTS))
    commonest = trimming.choose_ids(vocabulary, used, None)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.proto).id_to_piece
    alike = [index for index in range(vocabulary.size) if index not in commonest and pieces(index).isalpha()][-5:]
    embedding = np.random.default_rng(0).normal(size=(vocabulary.size, 8))
    embedding[[*used, *alike], 3] += 20
    kept = trimming.choose_ids(vocabulary, used, embedding)

    assert len(alike) == 5
    assert {*alike, *used} <= set(kept)
    assert len(kept) == len(commonest)


def test_a_plan_counts_the_trimmed_weights_without_reading_any(cli, preset, tmp_path):
    data = write_tsv(tmp_path / "pairs.tsv", tiny_models.PAIRS[:10])
    model = shutil.copytree(preset("gemma1"), tmp_path / "model")
    (model / "model.weights.h5").write_bytes(b"")
    flags = (f"--model={model}", f"--data={data}", "--max_seq_len=48", "--lora_targets=query")
    planned = re.search(r"([\d,]+) weights", cli("plan", *flags, "--trim_vocabulary").out)[1]
    whole = sum(map(math.prod, loading.open_model(ModelConfig(model=str(model))).shapes.values()))
    assert int(planned.replace(",", "")) < whole


def test_a_trimmed_run_continues_with_its_own_tokens_and_is_scored_and_exported(cli, preset, tmp_path, monkeypatch):
    small_sizes.shrink(monkeypatch)
    data, run = write_tsv(tmp_path / "pairs.tsv", tiny_models.PAIRS[:10]), tmp_path / "run"
    flags = (f"--model={preset('gemma1')}", "--max_seq_len=48", "--lora_rank=2", "--lora_targets=query")
    flags += ("--trim_vocabulary", "--validation_fraction=0", f"--output_dir={run}")
    cli("train", *flags, f"--data={data}", "--steps=2")
    kept = np.load(run / "kept_ids.npy")
    monkeypatch.setattr(trimming, "MARGIN", 200)  # Other tokens would now be chosen.

    assert "Continuing" in cli("train", *flags, f"--data={data}", "--steps=3").err
    other = write_tsv(tmp_path / "other.tsv", tiny_models.PAIRS[-10:])
    assert "training data differs" in cli("train", *flags, f"--data={other}", "--steps=4", status=1).err
    assert np.array_equal(np.load(run / "kept_ids.npy"), kept)

    quick = ("--decoding=greedy", "--max_new_tokens=3", f"--output_dir={tmp_path}/scored")
    cli("evaluate", f"--model={run}", f"--data={other}", *quick)
    assert json.loads((tmp_path / "scored/scores.json").read_text())["base"]["loss"] > 0

    cli("export", f"--model={run}", "--format=hf", f"--output={tmp_path}/hf")

    # From here on it is an unfinished run, whose checkpoint must give the model that was exported.
    (run / "run.json").write_text((run / "run.json").read_text().replace('"finished": true', '"finished": false'))
    (run / "weights.safetensors").unlink()
    model, exported = gemma_keras.load(run), gemma_keras.load(tmp_path / "hf")
    assert json.loads((tmp_path / "hf/config.json").read_text())["vocab_size"] == model.network.vocab_size
    assert model.network.vocab_size < tiny_models.vocabulary().size
    assert f"trimmed to {model.network.vocab_size:,} tokens" in (tmp_path / "hf/README.md").read_text()
    options = {"max_new_tokens": 3, "decoding": "greedy"}
    assert exported.translate(TEXTS, **options) == model.translate(TEXTS, **options)
    assert "trim" in cli("export", f"--model={run}", "--format=peft", f"--output={tmp_path}/peft", status=1).err
