"""The model card. It is meant to be published, so it holds no training text, key or local path."""

import json
import re
from collections.abc import Callable
from typing import Any

from gemma_keras import runs
from gemma_keras.errors import UserError
from gemma_keras.formats import chat_templates, unfinished
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.secrets import redact

FOLDER_LINE = 'folder = "./"  # The folder that holds this card.'
_LIBRARIES = {"keras": "keras-hub", "hf": "transformers", "peft": "peft", "gguf": "gguf"}
_SETTINGS = ("optimizer", "learning_rate", "schedule", "batch_size", "accumulation_steps", "epochs", "seed")
# The folders before a name, in a local path or a bucket. Handles of the public hubs are kept whole.
_FOLDERS = re.compile(r"(?<![^\s,(])(?!(?:hf|kaggle)://)[^\s,]*/(?=[^\s,/])")


def public_name(location: str) -> str:
    """`pairs.tsv` for `/home/me/pairs.tsv`."""
    parts = redact(location).split(",")
    return ",".join(p if p.startswith(("hf://", "kaggle://")) else p.rstrip("/").rpartition("/")[2] for p in parts)


def title(model: ExportedModel) -> str:
    name = public_name(_base(model))
    if not model.has_generated_base and "gemma" not in name.lower():  # A folder's name may say little.
        name = f"Gemma {model.generation} ({name})"
    if not model.record or not model.template:
        return name
    if not model.template.translates:
        return f"{name}, fine-tuned"
    return f"{name}, fine-tuned to translate {', '.join(map(' to '.join, model.template.directions))}"


def describe(model: ExportedModel, form: str) -> Callable[[str], str]:
    """A function that makes the card, given the format's instructions for use.

    The run's files are read now, so that a damaged one is found before any weight is written.
    """
    summary = f"Exported by gemma-keras in the {form} format, in {model.precision}."
    if model.run and unfinished.step_of(model.run):
        summary += f" {unfinished.note(model.run)}"
    head = [_metadata(model, form), f"# {_escaped(title(model))}", summary]
    sections = {
        "Template": _template(model),
        "Vocabulary": _vocabulary(model),
        "Training": _training(model),
        "Scores": _scores(model),
        "Base model and terms": _terms(model),
    }
    tail = [f"## {heading}\n\n{text}" for heading, text in sections.items() if text]
    return lambda usage: "\n\n".join([*head, "## Use", usage, *tail]) + "\n"


def _base(model: ExportedModel) -> str:
    return model.record.base if model.record else model.stored.location


def _escaped(text: object) -> str:
    """Text on one line, which Markdown shows as it is."""
    return re.sub(r"[\\`*_\[\]<>|&#~!$]", r"\\\g<0>", " ".join(str(text).split()))


def _table(rows: list[list[Any]]) -> str:
    lines = [[_escaped(cell) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _metadata(model: ExportedModel, form: str) -> str:
    """The YAML header that Hugging Face reads. JSON values are YAML."""
    base = _base(model)
    fields: dict[str, Any] = {"library_name": _LIBRARIES[form], "pipeline_tag": "text-generation"}
    if not model.has_generated_base:
        fields["license"] = "apache-2.0" if model.generation == 4 else "gemma"
    if base.startswith("hf://"):
        fields["base_model"] = base.removeprefix("hf://").partition("@")[0]
    fields["tags"] = ["gemma-keras"]
    if model.tuned and model.template and model.template.translates:
        fields["tags"].append("translation")
    return "\n".join(["---", *(f"{name}: {json.dumps(value)}" for name, value in fields.items()), "---"])


def _terms(model: ExportedModel) -> str:
    if model.has_generated_base:
        return "The base model is tiny: Gemma's architecture with random weights. It holds none of Google's weights."
    terms = "the [Apache License 2.0](https://www.apache.org/licenses/LICENSE-2.0)"
    if model.generation < 4:
        terms = "the [Gemma Terms of Use](https://ai.google.dev/gemma/terms), which also bind models made from it"
    return (
        f"The base model is a Gemma {model.generation} named {_escaped(public_name(_base(model)))}. Google publishes "
        f"Gemma {model.generation} under {terms}. Check the base model's own page, and the data's, for other terms."
    )


def _template(model: ExportedModel) -> str:
    if not model.template:
        return "None: this is an untuned base model, which continues text."
    template = model.template
    blocks = []
    for direction in template.directions:
        before, after = chat_templates.around(template.toward(direction))
        parts = {"system": str(direction)} if template.other_directions else {}
        parts |= {"before": before, "after": after, "stop": template.stop_token}
        # Indented, since a fence could be closed by the template's own text.
        lines = (f"    {name + ':':<8}{json.dumps(text, ensure_ascii=False)}" for name, text in parts.items())
        blocks.append("\n".join(lines))
    start = "one `<bos>`, " if template.bos else "no `<bos>`, but only "
    words = f"A prompt is {start}`before`, the source and `after`. The output ends at `stop`."
    if template.other_directions:
        words += " In the chat template, the system message chooses the direction. With none, it is the first."
    if template.matches or template.terms:
        words += (
            " gemma-keras also puts similar pairs from a memory, or terms from a glossary, before the source. "
            "This export holds neither, and its template shows the source alone."
        )
    return "\n\n".join([words, *blocks])


def _vocabulary(model: ExportedModel) -> str:
    if not (model.run and model.run.has(runs.KEPT_IDS)):
        return ""
    return (
        f"The vocabulary was trimmed to {model.stored.vocabulary.size:,} tokens that suit the training data. "
        "Use this export's own tokenizer: the base model's gives other ids. Other kinds of text take more tokens."
    )


def _training(model: ExportedModel) -> str:
    run, record = model.run, model.record
    if not (run and record):
        return ""
    step = int(run.weights_facts()["step"])
    method = "every weight trained"
    if lora := record.lora:
        method = f"LoRA of rank {lora['rank']} and alpha {lora['alpha']:g} on {', '.join(lora['targets'])}"
        method += f", over an {record.quantize} base" if record.quantize else ""
    facts = {
        "data": public_name(str(record.data.get("name") or "not recorded")),
        "training pairs": record.data.get("train_pairs"),
        "validation pairs": record.data.get("validation_pairs"),
        "method": method,
        "steps": f"{step:,}" if step == record.steps else f"{step:,} of {record.steps:,}",
        "tokens in a row": record.max_seq_len,
        **{name.replace("_", " "): record.settings.get(name) for name in _SETTINGS},
    }
    return _table([["setting", "value"], *([name, value] for name, value in facts.items() if value is not None)])


def _scores(model: ExportedModel) -> str:
    if not (run := model.run):
        return ""
    if unfinished.step_of(run) or not run.has(runs.SCORES):
        return "This run was not scored."
    try:
        scores = json.loads(run.read(runs.SCORES))
        rows = [
            [system, *(f"{scores[system][metric]:.1f}" for metric in ("chrf", "bleu"))]
            for system in ("base", "tuned")
            if scores[system]
        ]
        signatures = (f"- {_escaped(metric)}: {_escaped(text)}" for metric, text in scores["signatures"].items())
        parts = [
            _escaped(_FOLDERS.sub("", redact(scores["verdict"]))),
            _table([[f"{scores['sentences']:,} sentences", "chrF", "BLEU"], *rows]),
            "gemma-keras measured these before the export, with its own search and checks, and with any memory or "
            "glossary of the run. Greedy decoding in another runtime may score less. The sacreBLEU signatures are:",
            "\n".join(signatures),
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{run.file(runs.SCORES)} is damaged ({error!r}). Restore it or delete it.") from None
    return "\n\n".join(parts)
