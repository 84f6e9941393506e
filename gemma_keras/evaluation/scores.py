"""BLEU and chrF from sacreBLEU, kept as per-sentence statistics so that any subset can be scored again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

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
# sacreBLEU holds every n-gram of all the references that it is given.
_SENTENCES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Statistics:
    """One metric's n-gram counts for one system. Any corpus score is a function of a sum of their rows.

    sacreBLEU gives and scores such counts through underscored methods only, the ones that its own paired tests use.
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
    counts = []
    for start in range(0, len(references), _SENTENCES_AT_ONCE):
        part = slice(start, start + _SENTENCES_AT_ONCE)
        counts += metric._extract_corpus_statistics(outputs[part], [references[part]])
    return Statistics(metric, np.array(counts))


def bleu_metric(target_lang: str) -> BLEU:
    """sacreBLEU's default BLEU, with the tokenizer for the target language."""
    tokenizer = _TOKENIZER_OF_SCRIPT.get(script(target_lang) or "", BLEU.TOKENIZER_DEFAULT)
    try:
        # Without `force` it warns of outputs that end in " .", again for each part of the corpus.
        return BLEU(tokenize=tokenizer, force=True)
    except RuntimeError:
        if tokenizer not in _EXTRA_OF_TOKENIZER:
            raise
        logger.warning(
            "BLEU is counted on characters, because the %s tokenizer is not installed, so it is not comparable with "
            "published scores. To mend that: pip install 'sacrebleu[%s]'",
            tokenizer,
            _EXTRA_OF_TOKENIZER[tokenizer],
        )
        return BLEU(tokenize="char", force=True)


def chrf(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Corpus chrF, from 0 to 100."""
    return measure(CHRF(), outputs, references).score()


def bleu(outputs: Sequence[str], references: Sequence[str], target_lang: str) -> float:
    """Corpus BLEU, from 0 to 100."""
    return measure(bleu_metric(target_lang), outputs, references).score()
