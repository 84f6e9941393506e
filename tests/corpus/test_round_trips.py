"""Seeded random pairs, full of what each format must escape, come back from it unchanged."""

import csv
import gzip
import io
import json
import random
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow as pa
import pytest
from pyarrow import parquet

from gemma_keras.corpus.files import input_file

PIECES = [
    *["cat", "été", "naïve", "東京", "Привет", "😀", "e\u0301", "None", "007", "a\u2028b", "a\x85b", "a\u00a0b"],
    *['"', '""', "'", ",", ";", "|", "\\", "\\n", "#", "&", "&amp;", "<b>", "]]>", "{", "[", "%s", "<end_of_turn>"],
]


def random_pairs(seed, breaks):
    rng = random.Random(seed)

    def text():
        words = rng.choices(PIECES + breaks, k=rng.randint(1, 8))
        return rng.choice(["", " "]).join(words).strip() or "word"

    return [(text(), text()) for _ in range(rng.randint(20, 60))]


def as_csv(pairs, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([("en", "fr"), *pairs])
    return text.getvalue()


def as_records(pairs):
    return [{"translation": {"fr": target, "en": source}} for source, target in pairs]


def as_xml(frame, unit, pairs):
    return frame.format("\n".join(unit.format(escape(source), escape(target)) for source, target in pairs))


def as_po(pairs):
    catalogue = polib.POFile(wrapwidth=0)
    catalogue.metadata = {"Language": "fr"}
    entries = (f'msgid "{polib.escape(source)}"\nmsgstr "{polib.escape(target)}"\n' for source, target in pairs)
    return "\n".join([str(catalogue), *entries])


def as_xlsx(pairs):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for row in [("English", "French"), *pairs]:
        workbook.active.append(row)
    workbook.save(content)
    return content.getvalue()


def as_parquet(pairs):
    content = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(as_records(pairs)), content, row_group_size=7)
    return content.getvalue()


TMX = "<tmx><body>{}</body></tmx>", '<tu><tuv lang="EN"><seg>{}</seg></tuv><tuv lang="FR"><seg>{}</seg></tuv></tu>'
XLIFF_1 = (
    '<xliff><file source-language="en" target-language="fr" xml:space="preserve"><body>{}</body></file></xliff>',
    "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
)
XLIFF_2 = (
    '<xliff srcLang="en" trgLang="fr" xml:space="preserve"><file>{}</file></xliff>',
    "<unit><segment><source>{}</source><target>{}</target></segment></unit>",
)
WRITERS = {
    "a.csv": as_csv,
    "semicolons.csv": lambda pairs: as_csv(pairs, delimiter=";"),
    "quoted.tsv": lambda pairs: as_csv(pairs, delimiter="\t"),
    "all_quoted.tsv": lambda pairs: as_csv(pairs, delimiter="\t", quoting=csv.QUOTE_ALL),
    "literal.tsv": lambda pairs: "".join(f"{source}\t{target}\n" for source, target in pairs),
    "a.jsonl": lambda pairs: "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in as_records(pairs)),
    "escaped.jsonl": lambda pairs: "\n".join(map(json.dumps, as_records(pairs))),
    "a.json": lambda pairs: json.dumps(as_records(pairs), indent=2, ensure_ascii=False),
    "a.tmx": lambda pairs: as_xml(*TMX, pairs),
    "a.xlf": lambda pairs: as_xml(*XLIFF_1, pairs),
    "a.xliff": lambda pairs: as_xml(*XLIFF_2, pairs),
    "a.po": as_po,
    "a.xlsx": as_xlsx,
    "a.parquet": as_parquet,
}


def saved_somehow(name, content, rng):
    if isinstance(content, str):
        content = content.replace("\r\n", "\n").replace("\n", rng.choice(["\n", "\r\n"]))
        content = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    packing = rng.choice(["", ".gz", ".zip"])
    if packing == ".zip":
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"folder/{name}", content)
        return "packed.zip", packed.getvalue()
    return name + packing, gzip.compress(content) if packing else content


@pytest.fixture(params=[37, input_file.CHUNK_BYTES], ids=["small chunks", "one chunk"])
def _chunk_size(request, monkeypatch):
    """Small chunks put a boundary inside characters, line ends, escapes and records."""
    monkeypatch.setattr(input_file, "CHUNK_BYTES", request.param)


@pytest.mark.usefixtures("_chunk_size")
@pytest.mark.parametrize("name", WRITERS)
def test_pairs_survive_each_format(name, write, read):
    for seed in range(12):
        pairs = random_pairs(seed, [] if name == "literal.tsv" else ["\n", "\t"])
        saved = saved_somehow(name, WRITERS[name](pairs), random.Random(seed))
        assert read(write(*saved)) == pairs, f"seed {seed}"


@pytest.mark.usefixtures("_chunk_size")
def test_pairs_survive_aligned_files(write, read):
    for seed in range(12):
        pairs = random_pairs(seed, ["\t", "x\ry", "x\fy"])
        for side, name in enumerate(["a.en", "a.fr"]):
            write(name, "".join(pair[side] + "\n" for pair in pairs).encode(["utf-8", "utf-16"][seed % 2]))
        assert read("a.en,a.fr") == pairs, f"seed {seed}"
