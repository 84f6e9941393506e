"""BLEU and chrF from sacreBLEU, kept as per-sentence statistics so that any subset can be scored again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from gemma_keras.errors import UserError
from gemma_keras.text.languages import script

logger = logging.getLogger(__name__)

# sacreBLEU matches the bare codes zh, ja and ko. Going by script gives zh-Hant, yue and ja-JP the same tokenizers.
_TOKENIZER_OF_SCRIPT = {
    **dict.fromkeys(("Hans", "Hant", "Hani"), "zh"),
    **dict.fromkeys(("Jpan", "Hira", "Kana", "Hrkt"), "ja-mecab"),
    **dict.fromkeys(("Kore", "Hang"), "ko-mecab"),
    # 13a would take a whole clause in these for one word, and BLEU would be near 0 for any system.
    **dict.fromkeys(("Thai", "Khmr", "Laoo", "Mymr", "Tibt", "Lana"), "char"),
}
_EXTRA_OF_TOKENIZER = {"ja-mecab": "ja", "ko-mecab": "ko"}
# A sort key has 10 bits for its sentence.
_SENTENCES_AT_ONCE = 256
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Statistics:
    """One metric's n-gram counts for one system. Any corpus score is a function of a sum of their rows.

    sacreBLEU scores such counts through underscored methods only, the ones that its own paired tests use.
    """

    metric: Metric
    counts: np.ndarray  # [sentences, statistics]

    @property
    def signature(self) -> str:
        return self.metric.get_signature().format()

    def score(self, sentences: np.ndarray | slice = slice(None)) -> float:
        """The corpus score of all the sentences, or of those that an index or mask picks."""
        return float(self.score_rows(self.counts[sentences].sum(axis=0, keepdims=True))[0])

    def score_rows(self, totals: np.ndarray) -> np.ndarray:
        """The score of each row of summed counts: `[rows, statistics]` to `[rows]`."""
        return np.array([self.metric._compute_score_from_stats(row).score for row in totals.tolist()])


def measure(metric: Metric, outputs: Sequence[str], references: Sequence[str]) -> Statistics:
    """Count the n-grams that each output shares with its reference."""
    if len(outputs) != len(references):
        raise ValueError(f"There are {len(outputs)} outputs for {len(references)} references.")
    if len(references) == 0:
        raise UserError("There are no sentences to score. Give data with at least one pair.")
    count = _character_counts if isinstance(metric, CHRF) else _word_counts
    parts = (slice(start, start + _SENTENCES_AT_ONCE) for start in range(0, len(references), _SENTENCES_AT_ONCE))
    metric.num_refs = 1  # For its signature.
    return Statistics(metric, np.concatenate([count(metric, outputs[part], references[part]) for part in parts]))


def _character_counts(metric: Any, outputs: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """chrF's statistics: for each order, the n-grams of the output, of the reference and of both."""
    texts = ["".join(text.split()) for text in (*outputs, *references)]
    characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    own, wanted, shared = _ngrams(characters, np.array(list(map(len, texts))), metric.char_order)
    return np.stack([own * (wanted > 0), wanted, shared], axis=2).reshape(len(outputs), -1)


def _word_counts(metric: Any, outputs: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """BLEU's statistics: both lengths, the shared n-grams of each order, and the output's of each."""
    texts = [metric._preprocess_segment(text).split() for text in (*outputs, *references)]
    words = np.fromiter((hash(word) for text in texts for word in text), np.int64)
    own, wanted, shared = _ngrams(words, np.array(list(map(len, texts))), metric.max_ngram_order)
    return np.concatenate([own[:, :1], wanted[:, :1], shared, own], axis=1)


def _ngrams(symbols: np.ndarray, lengths: np.ndarray, orders: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[sentences, orders]` three times: how many n-grams the outputs have, the references have, and both share.

    `symbols` are those of all outputs and then all references. sacreBLEU counts the same, in a dictionary a sentence,
    several times slower. Here one sort does it, of keys made of the sentence, the n-gram's hash and the side.
    """
    sentences, text = len(lengths) // 2, np.repeat(np.arange(len(lengths)), lengths)
    labels = ((text % sentences) << 54 | text // sentences).astype(np.uint64)
    left = np.cumsum(lengths)[text] - np.arange(len(text))
    symbols, hashes, shared = symbols.astype(np.uint64), np.zeros(len(text), np.uint64), []
    for order in range(orders):
        hashes = (hashes ^ hashes >> 29 ^ np.roll(symbols, -order)) * _ODD
        keys = np.sort((hashes >> 11 << 1 | labels)[left > order])
        starts = np.flatnonzero(np.diff(keys >> 1, prepend=~keys[:1]))
        in_reference = np.add.reduceat(keys & 1, starts).astype(np.int64)
        both = np.minimum(in_reference, np.diff(starts, append=len(keys)) - in_reference)
        shared.append(np.bincount((keys[starts] >> 54).astype(np.int64), both, sentences))
    totals = np.maximum(lengths[:, None] - np.arange(orders), 0)
    return totals[:sentences], totals[sentences:], np.stack(shared, axis=1).astype(np.int64)


def bleu_metric(target_lang: str) -> BLEU:
    """sacreBLEU's default BLEU, with the tokenizer for the target language."""
    tokenizer = _TOKENIZER_OF_SCRIPT.get(script(target_lang) or "", BLEU.TOKENIZER_DEFAULT)
    try:
        return BLEU(tokenize=tokenizer)
    except RuntimeError:
        if tokenizer not in _EXTRA_OF_TOKENIZER:
            raise
        logger.warning(
            "BLEU is counted on characters, because the %s tokenizer is not installed, so it is not comparable with "
            "published scores. To mend that: pip install 'sacrebleu[%s]'",
            tokenizer,
            _EXTRA_OF_TOKENIZER[tokenizer],
        )
        return BLEU(tokenize="char")


def chrf(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Corpus chrF, from 0 to 100."""
    return measure(CHRF(), outputs, references).score()


def bleu(outputs: Sequence[str], references: Sequence[str], target_lang: str) -> float:
    """Corpus BLEU, from 0 to 100."""
    return measure(bleu_metric(target_lang), outputs, references).score()
