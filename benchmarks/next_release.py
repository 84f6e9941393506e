"""Models on the strings that a catalogue's next release adds: their scores, and how well the review list ranks them."""

import argparse
import gc
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polib
from sacrebleu.metrics import CHRF

import gemma_keras
from benchmarks import harness
from gemma_keras.evaluation import scores, significance
from gemma_keras.evaluation.flagging import BAD_CHRF

Rows = list[dict[str, Any]]


def new_pairs(options: argparse.Namespace) -> list[gemma_keras.Pair]:
    """A seeded sample of the pairs whose source has no translation in the old catalogue."""
    old, new = (gemma_keras.read_pairs(name, target_lang=options.target_lang) for name in (options.old, options.new))
    known = {pair.source for pair in old}
    added = list({pair.source: pair for pair in new if pair.source not in known}.values())
    random.Random(options.seed).shuffle(added)
    return added[: options.strings]


def reviewed(name: str, pairs: list[gemma_keras.Pair], options: argparse.Namespace) -> Rows:
    """The review list of the pairs' sources as a .po file, with each row's `reference` and whether it is `flagged`."""
    template = polib.POFile()
    template.extend(polib.POEntry(msgid=pair.source, msgctxt=pair.context or None) for pair in pairs)
    # A base that is not a run is shown its best match as an example.
    prompt = {} if Path(name, "run.json").exists() else {"matches": 1, "target_lang": options.target_lang}
    with tempfile.TemporaryDirectory() as folder:
        source, output, review = (Path(folder, file) for file in ("new.pot", "new.po", "review.jsonl"))
        template.save(str(source))
        model = gemma_keras.load(name, **prompt)
        results = model.translate_files(source, output, memory=options.old, review=review, decoding=options.decoding)
        rows = [json.loads(line) for line in review.read_text(encoding="utf-8").splitlines()]
    references = {pair.source: pair.target for pair in pairs}
    flagged = {result.segment.text for result in results if result.needs_a_look}
    return [row | {"reference": references[row["source"]], "flagged": row["source"] in flagged} for row in rows]


def counts(rows: Rows) -> scores.Statistics:
    return scores.measure(CHRF(), [row["translation"] for row in rows], [row["reference"] for row in rows])


def are_bad(rows: Rows) -> np.ndarray:
    own = counts(rows)
    return own.score_rows(own.counts) < BAD_CHRF


def auc(bad: np.ndarray, confidences: np.ndarray) -> float:
    """The chance that a bad translation has a lower confidence than a good one. A tie counts half."""
    signs = np.sign(confidences[~bad, None] - confidences[None, bad])
    return float(signs.mean() + 1) / 2


def print_scores(lists: dict[str, Rows]) -> None:
    by_source = {name: sorted(rows, key=lambda row: row["source"]) for name, rows in lists.items()}
    first = counts(next(iter(by_source.values())))
    harness.table(["model", "chrF", "against the first (95% interval)", f"bad: under {BAD_CHRF} chrF"])
    for name, rows in by_source.items():
        gain = significance.paired_bootstrap(counts(rows), first, seed=0)
        low, high = gain.interval
        against = f"{gain.value:+.1f} ({low:+.1f} to {high:+.1f})"
        print(f"| {name} | {counts(rows).score():.1f} | {against} | {are_bad(rows).sum()} |")


def print_ranking(name: str, rows: Rows) -> None:
    bad, flagged = are_bad(rows), np.array([row["flagged"] for row in rows])
    harness.table(
        [f"the review list of {name}", ""],
        ["AUC of the confidence", f"{auc(bad, np.array([row['confidence'] for row in rows])):.3f}"],
        ["AUC of the list's order", f"{auc(bad, np.arange(len(rows))):.3f}"],
        ["share of the bad in the first third", f"{bad[: len(rows) // 3].sum() / bad.sum():.0%}"],
        ["share of the bad in the first half", f"{bad[: len(rows) // 2].sum() / bad.sum():.0%}"],
        ["with a problem", sum(bool(row["problems"]) for row in rows)],
        ["share of all that need a look", f"{flagged.mean():.0%}"],
        ["share of the bad that need a look", f"{flagged[bad].mean():.0%}"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="The old catalogue, which is also the memory.")
    parser.add_argument("new", help="The new catalogue, with its translators' text.")
    parser.add_argument("models", nargs="+", help="Runs that were trained on the old catalogue, or their base.")
    parser.add_argument("--target_lang", default="fr")
    parser.add_argument("--decoding", default="beam")
    parser.add_argument("--strings", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--outputs", default="outputs.json", help="Where every translation is written, to be read.")
    options = parser.parse_args()

    pairs, lists = new_pairs(options), {}
    for name in options.models:
        lists[name] = reviewed(name, pairs, options)
        gc.collect()
    Path(options.outputs).write_text(json.dumps(lists, indent=1, ensure_ascii=False), encoding="utf-8")
    print_scores(lists)
    for name, rows in lists.items():
        print_ranking(name, rows)


if __name__ == "__main__":
    main()
