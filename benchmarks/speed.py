"""Every speed figure of docs/benchmarks.md, in one run on one processor. It takes about an hour on two cores."""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def _sections(options: argparse.Namespace) -> dict[str, list[str]]:
    """Each section's benchmark and its arguments."""
    base, books = f"--model={options.model}", f"--data={options.books}"
    tuned = f"--model={options.run}", f"--data={options.sentences}"
    return {
        "training": ["training", base, f"--hf_model={options.hf_model}", books, "--steps=3"],
        "compiling": ["overheads", "compiling", "--rounds=1"],
        "loop": ["overheads", "loop"],
        "decoding": ["decoding", *tuned],
        "starting": ["overheads", "starting", f"--model={options.run}"],
        "serving": ["serving", *tuned, "--loads", "1x20", "32x150", "64x200!"],
        "index": ["localisation", "index", f"--data={options.memory}", "--pairs=200000"],
        "preprocessing": ["preprocessing", base, books, "--rounds=1", "--sizes=130000"],
    }


def _processor() -> str:
    described = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", described)
    instructions = [each for each in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16") if each in described]
    return f"{os.cpu_count()} cores of {name[1] if name else 'a processor'} ({', '.join(instructions)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="Gemma 3 270M as a KerasHub preset folder")
    parser.add_argument("--hf_model", required=True, help="the same as a Hugging Face folder")
    parser.add_argument("--run", required=True, help="a run of it, from English to French")
    parser.add_argument("--books", required=True, help="pairs of OPUS Books, to train on")
    parser.add_argument("--sentences", required=True, help="300 short pairs, to translate")
    parser.add_argument("--memory", required=True, help="pairs of software messages, to index")
    parser.add_argument("--only", nargs="+", metavar="SECTION", help="default: all")
    options = parser.parse_args()
    sections = _sections(options)
    if unknown := set(options.only or ()) - sections.keys():
        parser.error(f"There is no section {min(unknown)}. The sections are {', '.join(sections)}.")

    print(f"# {_processor()}", flush=True)
    failed = []
    for section in options.only or sections:
        module, *arguments = sections[section]
        print(f"\n## {section}\n", flush=True)
        began = time.perf_counter()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=False).returncode:
            failed.append(section)
        print(f"{section} took {time.perf_counter() - began:.0f} s.", file=sys.stderr, flush=True)
    if failed:
        sys.exit(f"These sections failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
