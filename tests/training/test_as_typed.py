"""What somebody who knows Keras and KerasHub types first."""

import itertools
import json
import os
import subprocess
import sys
import types
import zipfile

import keras
import keras_hub
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import gemma_keras
from gemma_keras.evaluation import scores
from gemma_keras.inference.engine import Engine
from gemma_keras.training.memory import compile_step
from tests import tiny_models
from tests.commands_run import ROOT, texts, write_tsv
from tests.training.test_keras import plain_loss

PAIRS = texts(tiny_models.PAIRS[:30])
HELD_OUT = texts(tiny_models.PAIRS[30:35])
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
QUICK = {"max_new_tokens": 3, "beam_size": 2, "decode_batch_size": 8}


@pytest.fixture
def fresh(preset):
    def load(rate=1e-2, **options):
        model = gemma_keras.load(preset("gemma1"), lora_rank=2)
        model.preprocessor.sequence_length = 40
        model.compile(keras.optimizers.Adam(rate), **options)
        return model

    return load


def fit(model, *args, callbacks=(), **options):
    """The history, and each update's loss."""
    losses = []
    listener = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: losses.append(logs["update_loss"]))
    listener.async_safe = False
    return model.fit(*args, callbacks=[listener, *callbacks], verbose=0, **options).history, losses


def trained(model):
    return [variable.numpy().tobytes() for variable in model.trainable_variables]


def test_pairs_give_real_epochs_in_new_orders(fresh):
    history, losses = fit(fresh(), PAIRS, validation_data=HELD_OUT, epochs=3, batch_size=4)
    assert len(history["loss"]) == len(set(history["val_loss"])) == 3

    other = fresh()
    assert fit(other, other.dataset(PAIRS, max_seq_len=40, batch_size=4).prefetch(1), epochs=3)[1] == losses
    other = fresh()
    assert fit(other, SOURCES, TARGETS, 4, 3, validation_data=[])[1] == losses


def test_a_validation_source_is_not_trained_on(fresh):
    _, losses = fit(fresh(), PAIRS + HELD_OUT, validation_data=HELD_OUT)
    assert losses == fit(fresh(), PAIRS)[1]
    with pytest.raises(gemma_keras.UserError, match="also in the validation data"):
        fresh().fit(PAIRS, validation_data=PAIRS)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"x": SOURCES, "y": TARGETS, "sample_weight": [1] * 30}, "sample_weight cannot weigh pairs"),
        ({"x": PAIRS, "validation_data": (SOURCES, TARGETS, [1] * 30)}, "sample_weight cannot weigh pairs"),
        ({"x": TARGETS, "y": SOURCES}, "sides look swapped"),
        ({"x": pd.DataFrame({"en": SOURCES, "fr": TARGETS})}, "this one has en, fr"),
        ({"x": pd.DataFrame({"source": ["A", "B"], "target": ["a", None]})}, "pair 1 is"),
        ({"x": ROOT / "pairs.tsv"}, "read_pairs reads a file"),
        ({"x": pd.Series([None, "B"]), "y": pd.Series(["a", "b"])}, "pair 0 is"),
        ({"x": {"prompts": SOURCES, "responses": TARGETS}}, "needs the keys source and target"),
        ({"x": [{"en": "A", "fr": "a"}]}, "pair 0 is"),
        ({"x": PAIRS, "validation_split": 1.5}, "a share from 0"),
        ({"x": [gemma_keras.Pair("Hund", "chien", "de", "fr")]}, "These pairs are de:fr"),
    ],
)
def test_what_fit_cannot_do_as_meant_is_a_user_error(fresh, arguments, words):
    with pytest.raises(gemma_keras.UserError, match=words):
        fresh().fit(**arguments)


def test_a_step_that_is_refused_leaves_the_model_whole(fresh):
    model = fresh(accumulation_steps=3)
    before = trained(model)
    with pytest.raises(gemma_keras.UserError, match="cannot be split"):
        fit(model, PAIRS, batch_size=4)
    assert trained(model) == before
    model.compile(keras.optimizers.Adam(1e-2))
    assert fit(model, tf.constant(SOURCES), tf.constant(TARGETS))[1] == fit(fresh(), PAIRS)[1]


def test_every_source_that_a_shuffled_stream_trained_on_is_known_as_seen(fresh):
    model, fed = fresh(), []
    stream = tf.data.Dataset.from_generator(
        lambda: (fed.append(PAIRS[len(fed) % 30]) or fed[-1] for _ in itertools.count()),
        output_signature=(tf.TensorSpec([], tf.string),) * 2,
    )
    fit(model, stream, batch_size=6, steps_per_epoch=1)
    with pytest.raises(gemma_keras.UserError, match="nothing to judge by"):
        model.compare(PAIRS[:12])


def test_restore_counts_only_the_steps_of_this_data_also_where_a_callback_sets_the_rate(preset, tmp_path):
    earlier = gemma_keras.load(preset("gemma1"), lora_rank=2)
    fit(earlier, PAIRS, max_seq_len=40)
    earlier.save(tmp_path / "first.keras")
    gemma_keras.load(tmp_path / "first.keras").save(tmp_path / "copy.keras")

    def script(steps):
        model, checkpoints = gemma_keras.load(tmp_path / "copy.keras"), gemma_keras.Checkpoints(tmp_path / "saves")
        start = checkpoints.restore(model)
        callbacks = [checkpoints, keras.callbacks.ReduceLROnPlateau("loss")]
        _, losses = fit(model, model.dataset(PAIRS, steps=steps, start_step=start, max_seq_len=40), callbacks=callbacks)
        return start, len(losses), int(model.optimizer.iterations) - int(earlier.optimizer.iterations)

    assert [script(2), script(5)] == [(0, 2, 2), (2, 3, 5)]


def test_the_default_schedule_spans_each_fit_and_gives_way_to_a_callback_that_sets_the_rate(preset):
    model, rates = gemma_keras.load(preset("gemma1"), lora_rank=2), []
    listener = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: rates.append(logs["learning_rate"]))
    listener.async_safe = False
    for _ in range(2):
        fit(model, PAIRS, max_seq_len=40, callbacks=[listener])
    first, second = np.split(np.array(rates), 2)
    assert first.tolist() == second.tolist() == sorted(set(rates), reverse=True)
    assert first[0] == pytest.approx(1e-3)
    fit(model, PAIRS, max_seq_len=40, callbacks=[keras.callbacks.LearningRateScheduler(lambda _: 0.25), listener])
    assert set(rates[2 * len(first) :]) == {0.25}


def test_a_generator_of_text_is_refused_and_one_of_batches_loses_none(fresh):
    model = fresh(0.0)
    with pytest.raises(gemma_keras.UserError, match=r"list\(\.\.\.\)"):
        model.fit(pair for pair in PAIRS)
    batches = model.dataset(PAIRS, max_seq_len=40, batch_size=6, validation=True)
    generated = model.evaluate((batch for batch in batches.as_numpy_iterator()), verbose=0)
    assert generated == pytest.approx(model.evaluate(batches, verbose=0), rel=1e-6)


def test_text_in_any_form_is_evaluated_alike_and_trained_on(fresh):
    model = fresh(0.0)
    wanted, columns = plain_loss(model, model.dataset(PAIRS, max_seq_len=40)), {"source": SOURCES, "target": TARGETS}
    by_name, in_tuples = map(tf.data.Dataset.from_tensor_slices, (columns, (SOURCES, TARGETS)))
    spaced = [f" {target}\n" for target in TARGETS]
    with_long = tf.data.Dataset.from_tensor_slices((["cat " * 50, "Hi", *SOURCES], ["chat", " ", *spaced])).batch(32)
    tables = pd.DataFrame(columns), zip(SOURCES, TARGETS, strict=True), np.array(PAIRS)
    for form in (
        PAIRS,
        columns,
        *tables,
        by_name.batch(6),
        in_tuples,
        with_long,
        [("Hi", ""), *zip(SOURCES, spaced, strict=True)],
    ):
        assert model.evaluate(form, batch_size=6 if form is in_tuples else None, verbose=0) == pytest.approx(
            wanted, rel=1e-5
        )

    assert model.evaluate(*map(pd.Series, (SOURCES, TARGETS)), verbose=0) == pytest.approx(wanted, rel=1e-5)
    assert model.dataset(PAIRS).element_spec[1].shape[-1] == model.preprocessor.sequence_length == 40

    history, losses = fit(model, by_name.batch(6), validation_data=(tuple(SOURCES), tuple(TARGETS)))
    assert (len(losses), history["loss"], history["val_loss"]) == (5, *[pytest.approx([wanted], rel=1e-5)] * 2)
    logits = model.predict(["Hello"], verbose=0)
    np.testing.assert_array_equal(logits, model.predict_on_batch(model.preprocessor.generate_preprocess(["Hello"])))
    assert model.predict(PAIRS[:1], verbose=0).shape == logits.shape
    with pytest.raises(gemma_keras.UserError, match="only sources"):
        model.fit(by_name.map(lambda pair: pair["source"]))


def test_accuracy_and_perplexity_count_target_tokens_and_accuracy_needs_no_logits(fresh, caplog):
    model = fresh(metrics=["accuracy"])
    fit(model, PAIRS, epochs=8)
    dataset, right, total = model.dataset(PAIRS, max_seq_len=40), 0, 0
    for x, y, weights in dataset.as_numpy_iterator():
        right += weights[model.predict_on_batch(x).argmax(-1) == y].sum()
        total += weights.sum()

    assert 0 < model.evaluate(PAIRS, return_dict=True, verbose=0)["accuracy"] == pytest.approx(right / total, rel=1e-5)
    assert f"f32[16,40,{model.network.vocab_size}]" not in compile_step(model, 16, 40).as_text()
    model.compile(metrics=[keras_hub.metrics.Perplexity(), "accuracy"])
    logs = model.evaluate(PAIRS, return_dict=True, verbose=0)
    assert (logs["perplexity"], logs["accuracy"]) == pytest.approx((np.exp(logs["loss"]), right / total), rel=1e-4)
    assert not caplog.text


def test_generate_continues_as_a_stock_model_does(preset):
    model, prompts = (
        gemma_keras.load(preset("gemma1"), lora_rank=0),
        ["The cat", "Translate this into French:\nA dog.\n"],
    )
    preprocessor = keras_hub.models.GemmaCausalLMPreprocessor(model.preprocessor.tokenizer)
    stock = keras_hub.models.GemmaCausalLM(model.backbone, preprocessor)

    assert model.generate(prompts, max_length=24) == stock.generate(prompts, max_length=24)
    assert (
        prompts[0] + model.generate(prompts[0], 24, strip_prompt=True) == model.generate(prompts[0], 24) != prompts[0]
    )
    with pytest.raises(gemma_keras.UserError, match="Raise max_length"):
        model.generate(prompts, max_length=5)


def test_a_keras_file_is_small_and_comes_back_with_its_optimizer(fresh, cli, tmp_path):
    model, path = fresh(metrics=["accuracy"], accumulation_steps=2), tmp_path / "best.keras"
    fit(model, PAIRS, callbacks=[keras.callbacks.ModelCheckpoint(path)])
    arrays = [
        entry.file_size for entry in zipfile.ZipFile(path).infolist() if entry.filename.endswith(("h5", "tensors"))
    ]
    assert sum(arrays) < sum(variable.numpy().nbytes for variable in model.backbone.weights) / 2

    again, other = keras.saving.load_model(path), fresh()
    other.load_weights(path)
    assert trained(gemma_keras.load(path)) == trained(other) == trained(again) == trained(model)
    (tmp_path / "in.txt").write_text(SOURCES[0])
    flags = (f"--{name}={value}" for name, value in QUICK.items())
    printed = cli("translate", f"--model={path}", f"--input={tmp_path}/in.txt", *flags).out
    assert printed.strip() == model.translate(SOURCES[0], **QUICK)
    history, losses = fit(model, PAIRS)
    assert fit(again, PAIRS) == (history, losses)
    assert fit(gemma_keras.load(path), PAIRS)[1] == losses
    assert not keras.saving.load_model(path, compile=False).compiled

    model.save(tmp_path / "folder")
    assert trained(gemma_keras.load((tmp_path / "folder").rename(tmp_path / "folder.keras"))) == trained(model)
    path.write_bytes(path.read_bytes()[:-200])
    assert "damaged or cut short" in cli("translate", f"--model={path}", f"--input={tmp_path}/in.txt", status=1).err


def test_importing_the_package_is_enough_for_load_model_and_a_file_needs_no_earlier_one(tmp_path):
    gemma_keras.load("tiny", vocabulary_from=PAIRS).save(tmp_path / "a.keras")
    code = "import gemma_keras, keras; keras.saving.load_model('a.keras').save('b.keras')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    with pytest.raises(gemma_keras.UserError, match="is an input"):
        gemma_keras.load(tmp_path / "a.keras", lora_rank=2).save(tmp_path / "a.keras")
    first = trained(gemma_keras.load(tmp_path / "a.keras"))
    (tmp_path / "a.keras").unlink()
    again = gemma_keras.load(tmp_path / "b.keras")
    again.compile()
    assert (trained(again), float(again.optimizer.learning_rate)) == (first, pytest.approx(2e-3))
    assert json.loads(zipfile.ZipFile(tmp_path / "b.keras").read("assets/run.json"))["base"] == "tiny"


def test_a_keras_file_holds_text_only_when_asked(preset, tmp_path, caplog, monkeypatch):
    model = gemma_keras.load(preset("gemma1"), lora_rank=2, matches=1, glossary={"teapot": "théière"})
    model.dataset(PAIRS, max_seq_len=96)
    model.save(tmp_path / "run")

    def leaks(path):
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        return sum(text.encode() in content for text in ["teapot", *SOURCES])

    for saved in (model, gemma_keras.load(tmp_path / "run"), gemma_keras.load(tmp_path / "run", lora_rank=1)):
        saved.save(tmp_path / "whole.keras", with_text=True)
        saved.save(tmp_path / "shared.keras")
        assert (leaks(tmp_path / "shared.keras"), leaks(tmp_path / "whole.keras")) == (0, 31)
    assert gemma_keras.load(tmp_path / "whole.keras").translate(SOURCES) == TARGETS
    model.save(tmp_path / "shared.keras")
    caplog.clear()
    shared = gemma_keras.load(tmp_path / "shared.keras")
    assert caplog.text.count("that it does not hold") == 2

    # With no training pairs to show the base, each half of the test pairs is shown the other.
    seen, real = [], Engine.submit
    monkeypatch.setattr(Engine, "submit", lambda self, new, **rest: seen.extend(new) or real(self, new, **rest))
    verdict = shared.compare(HELD_OUT[:4], **QUICK)
    assert (verdict["base"]["name"], verdict["sentences"]) == ("base (2 examples)", 4)
    prompts = [tiny_models.vocabulary().decode(request.prompt) for request in seen]
    for source, target in HELD_OUT[:4]:
        assert any(target in prompt for prompt in prompts)
        assert not any(target in prompt and prompt.endswith(f"{source}\n") for prompt in prompts)


def test_the_package_lists_its_public_names():
    assert dir(gemma_keras) == sorted(gemma_keras.__all__)
    assert {"load", "Translator", "UserError"} <= set(dir(gemma_keras))


def test_the_summary_sets_adapters_against_the_backbone(fresh, capsys):
    model = fresh()
    model.summary()
    rows = {line.split()[0]: line.replace(",", "").split()[-3:] for line in capsys.readouterr().out.splitlines()}
    base, own = model.backbone.count_params(), sum(variable.numpy().size for variable in model.trainable_variables)
    assert [list(map(int, rows[name])) for name in ("backbone", "adapters", "Total")] == [
        *([base, 0, base], [own, own, 0], [base + own, own, base])
    ]


@pytest.mark.parametrize("trained_before", [False, True])
def test_the_same_script_resumes_within_an_epoch(fresh, tmp_path, trained_before):
    def script(folder, crash_at=None):
        model = fresh()
        if trained_before:
            fit(model, PAIRS[:4])
        crash = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: 1 / (batch != crash_at))
        callbacks = [gemma_keras.Checkpoints(tmp_path / folder, every=1), crash]
        return *fit(model, PAIRS, validation_data=HELD_OUT, epochs=3, callbacks=callbacks), trained(model)

    history, losses, weights = script("unbroken")
    with pytest.raises(ZeroDivisionError):
        script("broken", crash_at=1)
    resumed = script("broken")
    assert (resumed[0]["val_loss"], *resumed[1:]) == (history["val_loss"], losses[2:], weights)
    assert script("broken")[1:] == ([], weights)


def test_early_stopping_sees_the_translation_scores_wherever_they_are_listed(fresh):
    model = fresh(0.0)
    stopping = keras.callbacks.EarlyStopping("val_chrf", patience=1)
    callbacks = [stopping, gemma_keras.TranslationScores(**QUICK)]
    history, _ = fit(model, PAIRS, validation_data=HELD_OUT, epochs=5, callbacks=callbacks)
    sources, references = zip(*HELD_OUT, strict=True)
    outputs = model.translate(sources, decoding="greedy", **QUICK)
    assert history["val_chrf"] == pytest.approx([scores.chrf(outputs, references)] * 2)
    assert len(history["val_bleu"]) == 2


def test_python_splits_trims_and_exports_as_the_commands_do(preset, cli, tmp_path, monkeypatch):
    data = write_tsv(tmp_path / "a.tsv", [*PAIRS, PAIRS[0], ("Same.", "Same.")])
    cli("preprocess", "--model=tiny", f"--data={data}", "--clean", f"--output_dir={tmp_path}/set")
    wanted = [texts(gemma_keras.read_pairs(tmp_path / "set" / name)) for name in ("train_ds", "valid_ds")]
    for given in (data, gemma_keras.read_pairs(data)):
        assert list(map(texts, gemma_keras.split_pairs(given, clean=True))) == wanted

    monkeypatch.setattr("gemma_keras.model.trimming.MARGIN", 0)
    monkeypatch.setattr("gemma_keras.model.trimming.LEAST", 0)
    model = gemma_keras.load(preset("gemma1"), lora_rank=2, trim_vocabulary=True, vocabulary_from=PAIRS[:3])
    model.export(tmp_path / "hf", format="hf")
    assert json.loads((tmp_path / "hf/config.json").read_text())["vocab_size"] == model.network.vocab_size
    assert model.network.vocab_size < tiny_models.vocabulary().size


def test_the_notebook_runs_on_tiny(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB__DISABLE_STATS", "true")
    monkeypatch.setenv("WANDB__STATS_COREWEAVE_METADATA_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path))
    cells = json.loads((ROOT / "examples/opus_books.ipynb").read_text())["cells"]
    names = {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        tags = cell["metadata"].get("tags", ())
        if "install" not in tags:  # tests/colab runs it.
            exec("".join(cell["source"]), names)
        if "parameters" in tags:
            names |= {"MODEL": "tiny", "DATA": "demo", "PAIRS": 40, "EPOCHS": 1, "ROW": 48, "DECODING": QUICK}
    assert "tiny is a toy" in capsys.readouterr().out
    assert (tmp_path / "verdict/report.html").exists()
    assert b"opus_en_fr_model" in next(tmp_path.glob("wandb/offline-*/*.wandb")).read_bytes()


def test_the_notebook_hands_colabs_secret_to_wandb(monkeypatch):
    userdata = types.SimpleNamespace(get={"WANDB_API_KEY": "from-colab"}.get)
    monkeypatch.setitem(sys.modules, "google.colab", types.SimpleNamespace(userdata=userdata))
    monkeypatch.setattr(os, "environ", {"COLAB_RELEASE_TAG": "release-colab"})
    cells = json.loads((ROOT / "examples/opus_books.ipynb").read_text())["cells"]
    [cell] = [cell for cell in cells if "secrets" in cell["metadata"].get("tags", ())]
    exec("".join(cell["source"]), {})
    assert os.environ["WANDB_API_KEY"] == "from-colab"
