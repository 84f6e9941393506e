"""A model whose answers a test dictates, so that the path around the engine runs with nothing to compile."""

from gemma_keras.inference.engine import Engine
from gemma_keras.inference.generator import Generator, Translation
from gemma_keras.inference.requests import Result


def answer_with(monkeypatch, answer):
    """Makes `answer(text)` the output for a prompt whose own part is `text`. Returns the requests, as they come.

    An answer that is a string has a confidence of 1/e.
    """
    asked = []

    def step(self):
        waiting = sorted(self._waiting, key=lambda request: request.line)
        asked.extend(waiting)
        self.cancel(waiting)
        return [Result(request, []) for request in waiting]

    def read(self, result):
        request = result.request
        output = answer(self.encoder.vocabulary.decode(request.prompt[request.shared :]).strip())
        return Translation(output, log_prob=-max(len(output), 1) / 4) if isinstance(output, str) else output

    monkeypatch.setattr(Engine, "step", step)
    monkeypatch.setattr(Generator, "read", read)
    return asked
