"""From models and test pairs to scores, a verdict and the report."""

import dataclasses
import functools
import json
import logging
from collections.abc import Sequence

from tqdm import tqdm

from gemma_keras import runs, secrets
from gemma_keras.config import BaselineConfig, DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.evaluation.comparison import Comparison, System, compare
from gemma_keras.evaluation.report import render_report
from gemma_keras.formats import run_folder
from gemma_keras.inference import scoring
from gemma_keras.inference.generator import one_line
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import tracking
from gemma_keras.training import hosts
from gemma_keras.training.active_run import ActiveRun
from gemma_keras.training.job import Job

logger = logging.getLogger(__name__)


def judge(job: Job, network: Network, run: ActiveRun) -> None:
    """Compares the run's saved weights with its base model, on validation pairs."""
    folder, record, decoding = run.folder, run.record, DecodeConfig(decoding=run.record.decoding)
    if not (pairs := job.data.validation_pairs[: job.sample_pairs]):
        return
    step = hosts.from_leader(folder.weights_facts)["step"]
    logger.info("Comparing the weights of step %d with the base model on %d validation pairs.", step, len(pairs))
    network.assign(lambda name: hosts.from_leader(functools.partial(folder.read_weight, runs.WEIGHTS, name)))
    tuned = translate(run_folder.as_trained(network, record, job.data.resources), "tuned", pairs, decoding)
    if not network.lora:
        network.load()
    untuned = base_model(
        job.stored,
        network.template,
        record,
        job.data.resources,
        dtype=job.dtype,
        shots=BaselineConfig().shots,
        test=pairs,
        loaded=network,
    )
    base = translate(untuned, "base", pairs, decoding)
    if sharding.is_leader():
        about = {"Model": folder.location, "Test data": f"{len(pairs):,} validation pairs of {record.data['name']}"}
        write(
            folder,
            pairs,
            tuned,
            base,
            network.template,
            run=folder,
            about=about,
            decoding=decoding,
            tracker=run.tracker,
        )


def translate(model: LoadedModel, name: str, pairs: Sequence[Pair], decoding: DecodeConfig) -> System:
    """A model's translations of the test pairs, and its loss on their references."""
    if model.examples:
        name += f" ({len(model.examples)} example{'s' * (len(model.examples) > 1)})"
    with tqdm(total=len(pairs), desc=f"Translating with {name}", unit=" lines", disable=None, leave=False) as bar:
        results = Pipeline(model, decoding, reuse=False).translate(pairs, on_done=bar.update)
    encoder = model.network.encoder
    batches = tokenise(pairs, encoder, model.resources.renderer(encoder, model.max_seq_len))
    return System(
        name,
        outputs=[one_line(result.text) for result in results],
        cut_off=[Problem.CUT_OFF in result.problems for result in results],
        loss=scoring.mean_loss(model, Tokens.join([tokens for _, tokens in batches])),
        terms_asked=sum(len(result.terms) for result in results) if model.resources.glossary else None,
        missed_terms=[(index, term) for index, result in enumerate(results) for term in result.missed],
    )


def base_model(
    stored: StoredModel,
    template: Template,
    record: runs.RunRecord,
    resources: Resources,
    *,
    dtype: str | None,
    shots: int,
    test: Sequence[Pair],
    loaded: Network | None = None,
) -> LoadedModel:
    """The model that a run started from, with its whole vocabulary. A `loaded` network's frozen weights are reused.

    Unless it was itself tuned, it is shown training pairs: with a bare prompt it would only copy. It gets the same
    matches and terms as the run.
    """
    if loaded is None or stored.trimmed_from:
        loaded = Network(stored.trimmed_from[0] if stored.trimmed_from else stored, template, dtype=dtype, frozen=True)
        loaded.load()
    tuned, sources = stored.template is not None, {pair.source for pair in test}
    examples = [] if tuned else [example for example in record.examples if example[0] not in sources][:shots]
    model = run_folder.as_trained(loaded, record, resources)
    return dataclasses.replace(model, tuned=tuned, adapters=False, examples=examples)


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
    facts = about | ({"Base model": run.record().base} if run else {}) | {"Decoding": str(decoding.decoding)}
    facts = {name: secrets.redact(value) for name, value in facts.items()}
    report = render_report(comparison, metrics=run.metrics() if run else [], facts=facts, warnings=warnings)
    scores = comparison.as_json()
    scores["warnings"] = list(warnings)
    texts = {runs.REPORT: report, runs.SCORES: json.dumps(scores, indent=2, ensure_ascii=False) + "\n"}
    for name, system in ((runs.TUNED_TEXT, tuned), (runs.BASE_TEXT, base)):
        if system:
            texts[name] = "".join(f"{output}\n" for output in system.outputs)
    with folder.verdict().publish() as staged:
        for name, text in texts.items():
            (staged / name).write_bytes(text.encode())
    sides = [side for side in ("tuned", "base") if scores[side]]
    figures = {f"{side}_{name}": scores[side][name] for side in sides for name in ("chrf", "bleu", "loss")}
    tracker.summarise(figures | {"verdict": comparison.verdict})
    return comparison
