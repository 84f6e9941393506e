"""Reading a step's logs while the next one runs."""

import keras

import gemma_keras
from gemma_keras.training import updates
from tests.tiny_models import PAIRS


class Recorder(updates.Updates):
    def __init__(self):
        super().__init__()
        self.seen = []

    def needs_weights(self, step):
        return step == 4

    def on_update(self, record):
        self.seen.append((record["step"], record["loss"], int(self.model.optimizer.iterations.value), self.behind))


def test_logs_come_a_step_late_unless_a_callback_needs_the_weights(preset, monkeypatch):
    monkeypatch.setattr(updates, "_SHORT_SECONDS", 1e6)

    def fit(*others):
        model, recorder = gemma_keras.load(preset("gemma1"), lora_rank=2), Recorder()
        model.compile(keras.optimizers.Adam(1e-2))
        model.fit(model.dataset(PAIRS[:30], steps=6, max_seq_len=40), callbacks=[recorder, *others], verbose=0)
        return list(zip(*recorder.seen, strict=True))

    overlapped, plain = fit(), fit(keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: None))
    assert overlapped[:2] == plain[:2]
    assert (overlapped[2], plain[2]) == ((1, 3, 4, 4, 6, 6), (1, 2, 3, 4, 5, 6))
    assert overlapped[3] == (False, True, True, False, True, False)
