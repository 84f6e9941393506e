"""Keras's own TensorBoard callback on our model, read back by TensorBoard."""

import pytest


def test_the_stock_callback_works_in_fit(preset, tmp_path):
    # Not at the top, so that the tests of documents run without Keras.
    import keras

    import gemma_keras
    from tests import event_files
    from tests.tiny_models import PAIRS

    model = gemma_keras.load(preset("gemma1"), lora_rank=2)
    board = keras.callbacks.TensorBoard(tmp_path, update_freq=1, histogram_freq=1)
    rows = {"max_seq_len": 40, "batch_size": 4}
    history = model.fit(PAIRS[:8], validation_data=PAIRS[8:12], callbacks=[board], verbose=0, **rows).history

    train, validation = event_files.scalars(tmp_path / "train"), event_files.scalars(tmp_path / "validation")
    assert train["epoch_loss"] == [(0, pytest.approx(history["loss"][0]))]
    assert validation["epoch_loss"] == [(0, pytest.approx(history["val_loss"][0]))]
    assert len(train["batch_update_loss"]) == len(train["batch_learning_rate"]) == int(model.optimizer.iterations)
