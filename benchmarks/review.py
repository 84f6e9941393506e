"""How well the review list finds a run's bad translations, among the strings that a catalogue's next release adds."""

import argparse
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import polib
import sacrebleu

import gemma_keras
from benchmarks import harness
from gemma_keras.evaluation.flagging import BAD_CHRF


def new_pairs(options: argparse.Namespace) -> list[gemma_keras.Pair]:
    """A seeded sample of the pairs whose source has no translation in the old catalogue."""
    old, new = (gemma_keras.read_pairs(name, target_lang=options.target_lang) for name in (options.old, options.new))
    known = {pair.source for pair in old}
    added = list({pair.source: pair for pair in new if pair.source not in known}.values())
    random.Random(options.seed).shuffle(added)
    return added[: options.strings]


def auc(bad: np.ndarray, confidences: np.ndarray) -> float:
    """The chance that a bad translation has a lower confidence than a good one. A tie counts half."""
    signs = np.sign(confidences[~bad, None] - confidences[None, bad])
    return float(signs.mean() + 1) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="A run that was trained on the old catalogue.")
    parser.add_argument("old", help="The old catalogue, which is also the memory.")
    parser.add_argument("new", help="The new catalogue, with its translators' text.")
    parser.add_argument("--target_lang", default="fr")
    parser.add_argument("--strings", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    pairs, template = new_pairs(options), polib.POFile()
    template.extend(polib.POEntry(msgid=pair.source, msgctxt=pair.context or None) for pair in pairs)
    with tempfile.TemporaryDirectory() as folder:
        source, output, review = (Path(folder, name) for name in ("new.pot", "new.po", "review.jsonl"))
        template.save(str(source))
        model = gemma_keras.load(options.run)
        results = model.translate_files(source, output, memory=options.old, review=review)
        rows = [json.loads(line) for line in review.read_text(encoding="utf-8").splitlines()]

    by_source = {pair.source: pair.target for pair in pairs}
    outputs, references = [row["translation"] for row in rows], [by_source[row["source"]] for row in rows]
    scores = [sacrebleu.sentence_chrf(text, [wanted]).score for text, wanted in zip(outputs, references, strict=True)]
    bad = np.array(scores) < BAD_CHRF
    needing_a_look = {result.segment.text for result in results if result.needs_a_look}
    flagged = np.array([row["source"] in needing_a_look for row in rows])
    harness.table(
        ["figure", "value"],
        ["strings that the model wrote", len(rows)],
        ["chrF", f"{sacrebleu.corpus_chrf(outputs, [references]).score:.1f}"],
        [f"bad: under {BAD_CHRF} chrF", bad.sum()],
        ["AUC of the confidence", f"{auc(bad, np.array([row['confidence'] for row in rows])):.3f}"],
        ["AUC of the list's order", f"{auc(bad, np.arange(len(rows))):.3f}"],
        ["share of the bad in the first third", f"{bad[: len(rows) // 3].sum() / bad.sum():.0%}"],
        ["share of the bad in the first half", f"{bad[: len(rows) // 2].sum() / bad.sum():.0%}"],
        ["with a problem", sum(bool(row["problems"]) for row in rows)],
        ["share of all that need a look", f"{flagged.mean():.0%}"],
        ["share of the bad that need a look", f"{flagged[bad].mean():.0%}"],
    )


if __name__ == "__main__":
    main()
