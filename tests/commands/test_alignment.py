"""`inspect --alignment`, on a small encoder with random weights, which finds only equal texts alike."""

import io
import json

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

from gemma_keras.model import sentence_encoder
from tests.commands_run import write_tsv

WIDTH = 64
WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (300, 4))]
TEXTS = [" ".join(WORDS[start : start + 3]) for start in range(0, 300, 3)]


def save_encoder(folder):
    written, random = io.BytesIO(), np.random.default_rng(0)
    options = {"model_type": "word", "vocab_size": 290, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_writer=written, **options)
    (folder / "sentencepiece.bpe.model").write_bytes(written.getvalue())
    sizes = {"vocab_size": 300, "hidden_size": WIDTH, "intermediate_size": WIDTH, "max_position_embeddings": 128}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "bert", "num_hidden_layers": 1, "num_attention_heads": 1, **sizes})
    )
    weights = {
        f"embeddings.{kind}_embeddings.weight": random.normal(size=(rows, WIDTH)) * scale
        for kind, rows, scale in (("word", 300, 1), ("position", 128, 0.1), ("token_type", 2, 0.1))
    }
    layers = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
    for name in (
        "pooler.dense",
        *(f"encoder.layer.0.{each}" for each in (*layers, "intermediate.dense", "output.dense")),
    ):
        weights |= {f"{name}.weight": random.normal(size=(WIDTH, WIDTH)) / WIDTH, f"{name}.bias": np.zeros(WIDTH)}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights |= {f"{name}.LayerNorm.weight": np.ones(WIDTH), f"{name}.LayerNorm.bias": np.zeros(WIDTH)}
    save_file({name: value.astype(np.float32) for name, value in weights.items()}, folder / "model.safetensors")
    return str(folder)


def test_misaligned_pairs_come_first(cli, tmp_path):
    targets = TEXTS[:80] + TEXTS[81:] + TEXTS[80:81]
    data = write_tsv(tmp_path / "a.tsv", list(zip(TEXTS, targets, strict=True)))
    (tmp_path / "encoder").mkdir()
    command = ("inspect", f"--data={data}", "--alignment", f"--alignment_model={save_encoder(tmp_path / 'encoder')}")

    listed = [json.loads(line) for line in cli(*command, "--jsonl").out.splitlines()]

    assert {line["source"] for line in listed[:20]} == set(TEXTS[80:])
    assert not any(line["misaligned"] for line in listed[20:])
    count = sum(line["misaligned"] for line in listed)
    assert count >= 18
    assert cli(*command).out.startswith(f"{count} of 100 pairs look misaligned")


def test_a_vector_does_not_depend_on_its_batch_or_its_padding(tmp_path, monkeypatch):
    location, texts = save_encoder(tmp_path), [TEXTS[0], " ".join(TEXTS), TEXTS[1]]
    together = sentence_encoder.embed(location, texts)
    monkeypatch.setattr(sentence_encoder, "_LENGTHS", np.array([128]))
    np.testing.assert_allclose(sentence_encoder.embed(location, texts[::-1])[::-1], together, atol=1e-5)
