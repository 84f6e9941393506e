"""Codes, terms, matches and long text on real weights, and the speed of the memory's index."""

import argparse
import dataclasses
import functools
import json
import random
import re
import resource
import time
from pathlib import Path

import sacrebleu

import gemma_keras
from benchmarks import harness
from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
from gemma_keras.text import codes
from gemma_keras.text.memory import Memory
from gemma_keras.text.segment import Problem


class Trial:
    """A run, loaded once. Every output is written to `options.outputs`, to be read."""

    def __init__(self, options: argparse.Namespace) -> None:
        from gemma_keras.formats import loading

        self.options = options
        self.model = loading.load(ModelConfig(model=options.run), PromptConfig())
        self.direction = next(each for each in self.model.directions if each.target_lang == options.target_lang)
        self.config = DecodeConfig(decoding=options.decoding)

    @functools.cached_property
    def pairs(self) -> list[gemma_keras.Pair]:
        return gemma_keras.read_pairs(self.options.data, **self.direction._asdict())[: self.options.pairs]

    def checked(self, sources: list[str], **resources: object) -> list:
        from gemma_keras.inference.translation import Pipeline

        model = dataclasses.replace(self.model, resources=self.model.resources.extended(self.direction, **resources))
        pairs = [gemma_keras.Pair(source, "", *self.direction) for source in sources]
        return Pipeline(model, self.config, reuse=False).translate(pairs)

    def chrf(self, name: str, outputs: list[str], references: list[str]) -> str:
        with open(self.options.outputs, "a", encoding="utf-8") as file:
            for output, reference in zip(outputs, references, strict=True):
                print(json.dumps([name, output, reference], ensure_ascii=False), file=file)
        bare = [[codes.remove(text, codes.find(text)) for text in side] for side in (outputs, references)]
        return f"{sacrebleu.corpus_chrf(bare[0], [bare[1]]).score:.1f}"


def sides(pairs: list[gemma_keras.Pair]) -> tuple[list[str], list[str]]:
    return [pair.source for pair in pairs], [pair.target for pair in pairs]


def tags(trial: Trial) -> None:
    """The pairs that have codes, by a plain search and by the checked path. chrF leaves the codes out."""
    from gemma_keras.inference.generator import Generator

    sources, references = sides([pair for pair in trial.pairs if codes.find(pair.source)])
    generator = Generator(trial.model, trial.config)
    requests = [generator.request(gemma_keras.Pair(source, "")) for source in sources]
    plain = [generator.read(result).text for result in generator.run(requests)]
    checked = trial.checked(sources)
    harness.table(["", f"codes kept, of {len(sources)}", "chrF"])
    for name, outputs in (("plain search", plain), ("checked", [result.text for result in checked])):
        print(f"| {name} | {sum(map(codes.are_kept, sources, outputs))} | {trial.chrf(name, outputs, references)} |")
    print(f"Placed by position: {sum(Problem.CODES_GUESSED in result.problems for result in checked)}")


def terms(trial: Trial) -> None:
    """With and without --glossary, or else the terms that WMT25's records list under `proper`."""
    from gemma_keras.data.resources import Resources

    entries = trial.options.glossary
    if not entries:
        records = map(json.loads, Path(trial.options.data).read_text(encoding="utf-8").splitlines()[: len(trial.pairs)])
        entries = [entry for record in records for entry in record["proper"].items()]
    glossary = Resources().extended(trial.direction, glossary=entries).glossary(trial.direction)
    sources, references = sides([pair for pair in trial.pairs if glossary.find(pair.source)])
    asked = [glossary.find(source) for source in sources]
    harness.table([f"{len(sources)} sources", f"terms met, of {sum(map(len, asked))}", "chrF"])
    for name, given in (("no glossary", None), ("glossary", entries)):
        outputs = [result.text for result in trial.checked(sources, glossary=given)]
        met = sum(len(own) - len(glossary.missed(own, output)) for own, output in zip(asked, outputs, strict=True))
        print(f"| {name} | {met} | {trial.chrf(name, outputs, references)} |", flush=True)


def tagged_terms(trial: Trial) -> None:
    """Model-written sentences in which a term fills a pair of tags. Its target is not the word that a model expects."""
    glossary = {"dog": "toutou", "car": "véhicule", "book": "ouvrage", "house": "demeure"}
    glossary |= {"doctor": "toubib", "money": "monnaie"}
    sources = Path(__file__).with_name("tagged_terms.txt").read_text(encoding="utf-8").splitlines()
    held = inside = ran_on = 0
    for result in trial.checked(sources, glossary=glossary):
        print(result.text)
        held += not result.missed
        inside += f"<b>{result.terms[0].targets[0]}</b>" in result.text.lower()
        ran_on += len(re.findall(r"[.?!]+", result.text)) > 1
    harness.table(
        ["sentences", "with the term", "with it in its tags", "running on"], [len(sources), held, inside, ran_on]
    )


def paragraphs(trial: Trial) -> None:
    """Twelve sentences on one line, against the same one by one. Headlines, which have no final mark, are left out."""

    def joined(texts: list[str]) -> list[str]:
        return [" ".join(texts[start : start + 12]) for start in range(0, len(texts), 12)]

    sentences = [pair for pair in trial.pairs if pair.source.rstrip("\"'”’").endswith(tuple(".?!"))]
    sources, references = sides(sentences)
    single = joined([result.text for result in trial.checked(sources)])
    whole = [result.text for result in trial.checked(joined(sources))]
    rows = [
        [name, trial.chrf(name, texts, joined(references))]
        for name, texts in (("one by one", single), ("paragraphs", whole))
    ]
    harness.table(["", "chrF"], *rows)


def index(options: argparse.Namespace) -> None:
    """Indexes `--pairs` sources, each spliced from two of the data's, and matches every one as training does."""
    chance = random.Random(0)
    real = [pair.source.split() for pair in gemma_keras.read_pairs(options.data)]
    sources: dict[str, str] = {}
    while len(sources) < options.pairs:
        first, second = chance.sample(real, 2)
        sources[" ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :])] = "target"
    began = time.process_time()
    memory = Memory(sources.items())
    slowest = 0.0
    memory.matches("", 1)
    indexed = time.process_time()
    for source in sources:
        asked = time.process_time()
        memory.matches(source, 1, but_itself=True)
        slowest = max(slowest, time.process_time() - asked)
    matching = time.process_time() - indexed
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(sources):,} pairs on one core: indexed in {indexed - began:.0f} s, matched in {matching:.0f} s.")
    print(f"A look-up takes {1000 * matching / len(sources):.2f} ms, and the slowest {1000 * slowest:.1f} ms.")
    print(f"Peak memory: {peak:.1f} GiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    trials = {trial.__name__: trial for trial in (tags, terms, tagged_terms, paragraphs)}
    parser.add_argument("what", choices=[*trials, "index"])
    parser.add_argument("--data", help="Pairs, for all but tagged_terms.")
    parser.add_argument("--pairs", type=int)
    parser.add_argument("--run")
    parser.add_argument("--target_lang", default="fr")
    parser.add_argument("--decoding")
    parser.add_argument("--glossary")
    parser.add_argument("--outputs", default="outputs.jsonl")
    options = parser.parse_args()
    if options.what == "index":
        index(options)
    else:
        trials[options.what](Trial(options))


if __name__ == "__main__":
    main()
