"""What the engine is tested against: the stock model run on the whole text at every step, and searches in Python."""

import functools

import jax
import numpy as np

from gemma_keras.inference.engine import Engine
from gemma_keras.model import families
from gemma_keras.model.decoder import Decoder
from tests import tiny_models


def uncached(family, backbone, length):
    """From texts to the logits of the token after each."""
    stock = tiny_models.stock_model(family, backbone)

    @functools.cache
    def after_all(texts):
        ids = np.array([[*text, *[0] * (length - len(text))] for text in texts], np.int32)
        logits = stock.predict_on_batch(tiny_models.stock_inputs(stock, ids))
        return logits[np.arange(len(texts)), [len(text) - 1 for text in texts]].astype(np.float64)

    return lambda texts: after_all(tuple(map(tuple, texts)))


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def log_prob(after, prompt, new):
    """The model's log-probability of the new tokens, from a softmax over the whole vocabulary."""
    return sum(log_softmax(after([[*prompt, *new[:place]]])[0])[token] for place, token in enumerate(new))


def engine_for(backbone, search, stops, rows=8, **decoder):
    weights = {name: jax.numpy.array(variable.numpy()) for name, variable in families.named_weights(backbone).items()}
    return Engine(
        Decoder(architecture=families.architecture(backbone), **decoder), weights, search, stops=stops, rows=rows
    )


def outputs(engine, requests):
    engine.submit(requests)
    results = {}
    while engine.pending:
        results.update(engine.step())
    return [results[request] for request in requests]


def guarded(scores, request, new):
    """transformers' repetition penalty and its ban on repeated n-grams."""
    asked = request.constraints
    text, size = [*request.prompt, *new] if asked.prompt_repeats else new, asked.no_repeat_ngram_size
    scores, seen = scores.copy(), list(set(text))
    scores[seen] *= asked.repetition_penalty ** -np.sign(scores[seen])
    for start in range(len(text) - size + 1 if size else 0):
        if text[start : start + size - 1] == text[len(text) - size + 1 :]:
            scores[text[start + size - 1]] = -np.inf
    return scores


def one_by_one(after, request, stops, choose=np.argmax):
    new = []
    while len(new) < request.cap and not stops & set(new):
        new.append(int(choose(guarded(after([[*request.prompt, *new]])[0], request, new))))
    return new


def beam(after, request, stops, size, length_penalty):
    live, finished = [(0.0, [])], []
    for length in range(1, request.cap + 1):
        logits = [after([[*request.prompt, *new]])[0] for _, new in live]
        longer = [
            (total + score, [*new, token])
            for (total, new), row in zip(live, logits, strict=True)
            for token, score in enumerate(guarded(log_softmax(row), request, new))
        ]
        longer.sort(reverse=True)
        finished += [(total / length**length_penalty, new) for total, new in longer[:size] if new[-1] in stops]
        finished = sorted(finished, reverse=True)[: request.n_best]
        live = [(total, new) for total, new in longer if new[-1] not in stops][:size]
        # It gives up once two more tokens, at no cost, would not lift the best unfinished text over the finished ones.
        best_hope = max(total for total, _ in live) / (length + 2) ** length_penalty
        if len(finished) == request.n_best and best_hope <= min(score for score, _ in finished):
            break
    return [new for _, new in finished or live][: request.n_best]
