"""The model as plain Keras, from Python."""

import dataclasses
import re

import jax
import keras
import numpy as np
import pytest

import gemma_keras
from gemma_keras.config import TrainConfig
from gemma_keras.inference.generator import one_line
from gemma_keras.model.network import Network
from gemma_keras.training import optimizers
from gemma_keras.training.memory import DeviceMemory, compile_step
from gemma_keras.training.trainer import Trainer
from tests import small_sizes
from tests.commands_run import ROOT
from tests.tiny_models import PAIRS

ROWS = {"max_seq_len": 40, "batch_size": 4}


def test_the_readme_example_learns_to_translate(capsys, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    # So many steps repay the compiler's optimisations, which the other tests go without.
    jax.config.update("jax_disable_most_optimizations", False)
    request.addfinalizer(lambda: jax.config.update("jax_disable_most_optimizations", True))
    small_sizes.size_tiny(monkeypatch)
    small_sizes.translate_in_full(monkeypatch)
    exec(code, {})
    [promised] = re.findall(r"print\(.*  # (.*)", code)
    assert capsys.readouterr().out.splitlines()[-1] == promised


@pytest.fixture
def model(preset):
    return gemma_keras.load(preset("gemma1"), lora_rank=2)


def plain_loss(model, dataset):
    total = count = 0
    for x, y, weights in dataset.as_numpy_iterator():
        chosen = np.take_along_axis(np.array(jax.nn.log_softmax(model.predict_on_batch(x))), y[..., None], -1)
        total, count = total - (chosen[..., 0] * weights).sum(), count + weights.sum()
    return total / count


def test_the_reported_loss_is_per_target_token_over_uneven_batches(model):
    pairs = [("A cat.", "Un chat. " * size) for size in (1, 1, 1, 1, 1, 1, 5)]
    dataset = model.dataset(pairs, packing=False, **ROWS)
    model.compile(keras.optimizers.SGD(0.0))
    history = model.fit(dataset, validation_data=dataset, verbose=0).history
    np.testing.assert_allclose([history["loss"][0], history["val_loss"][0]], plain_loss(model, dataset), rtol=1e-5)


def doubled_crossentropy(labels, logits):
    return 2 * keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)


def test_other_losses_and_metrics_get_real_logits(model):
    dataset = model.dataset(PAIRS[:6], **ROWS)
    want, crossentropy = (
        plain_loss(model, dataset),
        keras.metrics.SparseCategoricalCrossentropy("own", from_logits=True),
    )
    model.compile(keras.optimizers.SGD(0.0), weighted_metrics=[crossentropy])
    np.testing.assert_allclose(model.fit(dataset, verbose=0).history["own"], want, rtol=1e-5)
    model.compile(keras.optimizers.SGD(0.0), doubled_crossentropy)
    np.testing.assert_allclose(model.fit(dataset, verbose=0).history["loss"], 2 * want, rtol=1e-5)


def test_the_usual_cross_entropy_is_taken_for_the_masked_loss_and_one_that_cannot_apply_is_refused(model):
    stock = keras.losses.SparseCategoricalCrossentropy
    for loss in ("sparse_categorical_crossentropy", stock(), stock(from_logits=True), [stock()]):
        model.compile(loss=loss)
        assert type(model.loss) is gemma_keras.MaskedLoss
    model.compile(loss=stock(reduction="sum"))
    assert (model.loss.reduction, model.loss.get_config()["from_logits"]) == ("sum", True)
    with pytest.raises(gemma_keras.UserError, match="Leave it out"):
        model.compile(loss="categorical_crossentropy")


def test_the_fused_step_holds_no_logits(model):
    model.compile()
    logits = re.compile(rf"f32\[(16,40|640),{model.network.vocab_size}\]|f32\[{model.network.vocab_size},640\]")
    assert not logits.search(compile_step(model, 16, 40).as_text())
    model.compile(loss=doubled_crossentropy)
    assert logits.search(compile_step(model, 16, 40).as_text())


def test_remat_lowers_the_steps_memory(preset):
    sizes = []
    for remat in (False, True):
        model = gemma_keras.load(preset("gemma3"), remat=remat, lora_targets="query,down")
        model.compile(keras.optimizers.SGD())
        sizes.append(DeviceMemory.of(model, compile_step(model, 16, 128)).activations)
    assert sizes[1] < 0.6 * sizes[0]


def test_with_remat_a_block_costs_little_more_than_its_input(preset):
    whole, sizes = gemma_keras.load(preset("gemma3"), lora_rank=2, lora_targets="query,down").network, []
    for blocks in (2, 4):
        config = whole.stored.config | {"config": whole.stored.config["config"] | {"num_layers": blocks}}
        stored = dataclasses.replace(whole.stored, config=config)
        model = Trainer(Network(stored, whole.template, lora=whole.lora, remat=True))
        model.compile(keras.optimizers.SGD())
        sizes.append(DeviceMemory.of(model, compile_step(model, 16, 128)).activations)
    assert (sizes[1] - sizes[0]) / 2 < 3 * (16 * 128 * config["config"]["hidden_dim"] * 4)


def test_what_would_train_wrongly_is_refused(model, preset):
    with pytest.raises(gemma_keras.UserError, match="accumulation_steps to compile"):
        model.compile(keras.optimizers.AdamW(gradient_accumulation_steps=2))
    with pytest.raises(gemma_keras.UserError, match="has no 'qeury'"):
        gemma_keras.load(preset("gemma1"), lora_targets="qeury")
    with pytest.raises(gemma_keras.UserError, match="overflows in float16"):
        gemma_keras.load(preset("gemma1"), dtype="float16")
    with pytest.raises(gemma_keras.UserError, match="Translate this into German"):
        model.dataset([gemma_keras.Pair("a", "b", "en", "de")])
    model.compile()
    with pytest.raises(gemma_keras.UserError, match="would train on the prompt"):
        model.fit(model.dataset(PAIRS[:4], **ROWS).map(lambda x, y, _: (x, y)), verbose=0)


def test_saved_adapters_come_back_and_go_on_learning(model, preset, tmp_path):
    dataset = model.dataset(PAIRS[:8], **ROWS)
    model.compile(keras.optimizers.Adam(1e-2))
    model.fit(dataset, epochs=2, verbose=0, callbacks=keras.callbacks.ModelCheckpoint(tmp_path / "model.keras"))
    model.save_weights(tmp_path / "all.weights.h5")
    from_h5 = gemma_keras.load(preset("gemma1"), lora_rank=2, seed=1)
    from_h5.compile(keras.optimizers.Adam(1e-2))
    from_h5.optimizer.build(from_h5.trainable_variables)
    from_h5.load_weights(tmp_path / "all.weights.h5")
    again = gemma_keras.load(tmp_path / "model.keras")
    trained = plain_loss(model, dataset)
    assert plain_loss(again, dataset) == plain_loss(from_h5, dataset) == trained
    from_h5.fit(dataset, verbose=0)
    assert plain_loss(from_h5, dataset) < trained


def test_the_schedule_rises_then_falls_and_wastes_no_step():
    recipe = optimizers.Recipe.of(TrainConfig(warmup_fraction=0.2, schedule="linear"), 1.0)
    rates = recipe.rate(1.0, np.arange(5, 15), recipe.span(5, 10))
    np.testing.assert_allclose(rates, [0.5, 1, *np.arange(8, 0, -1) / 9], rtol=1e-6)
    assert recipe.rate(1.0, 0, recipe.span(0, 1)) == recipe.rate(1.0, 999, optimizers.Span()) == 1


def test_adafactor_keeps_factors_only_and_steps_by_the_rate():
    weight = keras.Variable(np.zeros((30, 20), np.float32))
    optimizer = optimizers.Recipe.of(TrainConfig(optimizer="adafactor"), 0.1).create([weight])
    # The factors reproduce the square of a gradient of rank one exactly, so the step is its sign.
    gradient = np.outer(np.linspace(-1, 2, 30), np.linspace(1, 3, 20)).astype(np.float32)
    optimizer.apply([keras.ops.array(gradient)], [weight])
    np.testing.assert_allclose(weight.numpy(), -0.1 * np.sign(gradient), rtol=1e-5)
    assert (
        sum(np.prod(variable.shape, dtype=int) for variable in optimizer.variables) == 2 + 30 + 20
    )  # With the step and the rate.


def test_a_users_own_fit_resumes_exactly(preset, tmp_path):
    def train(folder, stop_at=None):
        model = gemma_keras.load(preset("gemma1"), lora_rank=2)
        model.compile(keras.optimizers.Adam(1e-2))
        checkpoints = gemma_keras.Checkpoints(tmp_path / folder, every=2)
        step = checkpoints.restore(model)
        crash = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: 1 / (batch != stop_at))
        dataset = model.dataset(PAIRS[:30], steps=7, start_step=step, **ROWS)
        model.fit(dataset, callbacks=[checkpoints, crash], verbose=0)
        return step, [variable.numpy().tobytes() for variable in model.trainable_variables]

    _, unbroken = train("unbroken")
    with pytest.raises(ZeroDivisionError):
        train("broken", stop_at=4)
    assert train("broken") == (4, unbroken)
    assert train("broken") == (7, unbroken)
    assert sorted(path.name for path in (tmp_path / "broken").glob("[0-9]*")) == ["4", "6", "7"]

    same = gemma_keras.load(preset("gemma1"), lora_rank=2)
    same.compile(keras.optimizers.Adam(0.5))
    with pytest.raises(gemma_keras.UserError, match=r"learning_rate was .* and is now 0.5"):
        gemma_keras.Checkpoints(tmp_path / "broken").restore(same)
    same.compile(keras.optimizers.Adam(1e-2))
    checkpoints = gemma_keras.Checkpoints(tmp_path / "broken")
    step = checkpoints.restore(same)
    with pytest.raises(gemma_keras.UserError, match="pairs was 30 and is now 29"):
        same.fit(same.dataset(PAIRS[:29], steps=9, start_step=step, **ROWS).prefetch(2), callbacks=[checkpoints])
    with pytest.raises(gemma_keras.UserError, match="at step 7, and this data set starts at step 0"):
        same.fit(same.dataset(PAIRS[:30], steps=9, **ROWS), callbacks=[checkpoints])
    same.fit(same.dataset(PAIRS[:30], steps=9, **ROWS).skip(step), callbacks=[checkpoints], verbose=0)
    assert int(same.optimizer.iterations) == 9

    other = gemma_keras.load(preset("gemma1"), lora_rank=2, lora_alpha=1)
    other.compile(keras.optimizers.Adam(1e-2))
    with pytest.raises(gemma_keras.UserError, match="LoRA settings"):
        gemma_keras.Checkpoints(tmp_path / "broken").restore(other)
    with pytest.raises(gemma_keras.UserError, match="Call restore"):
        other.fit(other.dataset(PAIRS[:4], **ROWS), callbacks=[gemma_keras.Checkpoints(tmp_path / "broken")], verbose=0)


def test_a_model_stops_at_a_lines_end_as_the_command_does_until_it_is_trained(model, preset, cli, tmp_path):
    sources = ["A cat."] * 16
    at_random = {"decoding": "sample", "temperature": 100, "top_k": 1000, "top_p": 1, "max_new_tokens": 80}
    (tmp_path / "sources").write_text("\n".join(sources))
    flags = [f"--{name}={value}" for name, value in at_random.items()]
    printed = cli("translate", f"--model={preset('gemma1')}", f"--input={tmp_path / 'sources'}", *flags).out
    dataset = model.dataset(PAIRS[:4], **ROWS)
    model.compile(keras.optimizers.SGD(1e-6))
    model.evaluate(dataset, verbose=0)
    before = model.translate(sources, **at_random)
    assert list(map(one_line, before)) == printed.splitlines()
    # A translation that runs on is searched for again, so only an answer to a whole prompt shows where the model stops.
    prompts = [gemma_keras.Pair(source, "", whole_prompt=True) for source in sources]
    assert not any("\n" in text for text in model.translate(prompts, **at_random))
    model.fit(dataset, verbose=0)
    after = model.translate(prompts, **at_random)
    assert any("\n" in text for text in after)
    model.save(tmp_path / "run")
    assert gemma_keras.load(tmp_path / "run").translate(prompts, **at_random) == after
