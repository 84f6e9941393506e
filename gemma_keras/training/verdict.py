"""From two systems' outputs to scores, a verdict and the report."""

import json
from collections.abc import Sequence

from gemma_keras import runs, secrets
from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import Template
from gemma_keras.evaluation.comparison import Comparison, System, compare
from gemma_keras.evaluation.report import render_report
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.systems import Subject
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import tracking


def base_subject(
    stored: StoredModel,
    template: Template,
    record: runs.RunRecord,
    *,
    dtype: str | None,
    shots: int,
    test: Sequence[Pair],
    loaded: Network | None = None,
) -> Subject:
    """The model that a run started from, with its whole vocabulary. A `loaded` network's frozen weights are reused.

    Unless it was itself tuned, it is shown training pairs: with a bare prompt it would only copy.
    """
    if loaded is None or stored.trimmed_from:
        loaded = Network(stored.trimmed_from[0] if stored.trimmed_from else stored, template, dtype=dtype, frozen=True)
        loaded.load()
    tuned, sources = stored.template is not None, {pair.source for pair in test}
    examples = [] if tuned else [example for example in record.examples if example[0] not in sources][:shots]
    weights = loaded.values(adapters=False)
    return Subject(network=loaded, weights=weights, tuned=tuned, examples=examples, longest_output=record.max_seq_len)


def write(
    folder: runs.Run,
    pairs: Sequence[Pair],
    tuned: System,
    base: System | None,
    template: Template,
    *,
    run: runs.Run | None,
    about: dict[str, str],
    decoding: DecodeConfig,
    tracker: tracking.Tracker,
    warnings: Sequence[str] = (),
) -> Comparison:
    """Writes the outputs, the scores and the report into `folder`. The curves are those of `run`."""
    comparison = compare(
        sources=[pair.source for pair in pairs],
        references=[one_line(pair.target) for pair in pairs],
        tuned=tuned,
        base=base,
        source_lang=template.source_lang,
        target_lang=template.target_lang,
        translation=not all(pair.whole_prompt for pair in pairs),
        seed=decoding.seed,
    )
    facts = about | ({"Base model": run.record().base} if run else {}) | {"Decoding": decoding.decoding}
    facts = {name: secrets.redact(value) for name, value in facts.items()}
    report = render_report(comparison, metrics=run.metrics() if run else [], facts=facts, warnings=warnings)
    for name, system in ((runs.TUNED_TEXT, tuned), (runs.BASE_TEXT, base)):
        if system:
            folder.write_text(name, "".join(f"{output}\n" for output in system.outputs))
    folder.write_text(runs.REPORT, report)
    scores = comparison.as_json()
    scores["warnings"] = list(warnings)
    folder.write_text(runs.SCORES, json.dumps(scores, indent=2, ensure_ascii=False) + "\n")
    sides = [side for side in ("tuned", "base") if scores[side]]
    figures = {f"{side}_{name}": scores[side][name] for side in sides for name in ("chrf", "bleu", "loss")}
    tracker.summarise(figures | {"verdict": comparison.verdict})
    return comparison
