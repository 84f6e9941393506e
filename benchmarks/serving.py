"""The server under load: its rate and waits for some numbers of callers, and the waits beside an awkward one."""

import argparse
import asyncio
import contextlib
import itertools
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

import aiohttp

import gemma_keras
from benchmarks import harness


def _resident(process: subprocess.Popen) -> str:
    return f"{int(Path(f'/proc/{process.pid}/statm').read_text().split()[1]) / 2**18:.2f}"


async def _load(url: str, sources: list[str], callers: int, count: int, rough: bool) -> tuple[dict, list[float], int]:
    """The answers, the waits and how many good requests failed. With `rough`, a tenth are bad and a tenth hang up."""
    numbers = iter(range(count))
    answers, waits, lost = {}, [], []

    async def caller(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            source = sources[number % len(sources)]
            is_bad = rough and number % 10 == 1
            hangs_up = rough and number % 10 == 2
            began = time.perf_counter()
            fields = {"q": [None] if is_bad else source, "source": "auto", "target": "fr"}
            try:
                async with asyncio.timeout(0.05 if hangs_up else None), session.post(url, json=fields) as response:
                    answer = await response.json()
            except TimeoutError:
                continue
            lost.append(response.status != (400 if is_bad else 200))
            if response.ok:
                answers[source] = answer["translatedText"]
                waits.append(time.perf_counter() - began)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(caller(session) for _ in range(callers)))
    return answers, waits, sum(lost)


def _awkward_texts(sources: list[str]) -> dict[str, str | list[str]]:
    """Requests that are each costly in another way."""
    words = itertools.cycle(" ".join(sources).replace(".", "").replace("?", "").replace("!", "").lower().split())
    return {
        "nobody": [],
        "tags": "".join(f"<{number}>a</{number}>" for number in range(150)),
        "placeholders": " ".join(f"{next(words)} {{{number}}}" for number in range(20)),
        "sentence": " ".join(itertools.islice(words, 2000)),
        "word": "".join(itertools.islice(words, 1000)),
        "list": [f"{' '.join(itertools.islice(words, 60))} {number}" for number in range(9000)],
    }


async def _beside(url: str, sources: list[str], awkward: str | list[str], seconds: float) -> tuple[list[float], str]:
    """The waits of a caller who sends one sentence at a time, and what became of the awkward request."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:

        async def call(text: str | list[str]) -> tuple[int, float]:
            began = time.perf_counter()
            async with session.post(url, json={"q": text, "source": "en", "target": "fr"}) as response:
                return response.status, time.perf_counter() - began

        other = asyncio.ensure_future(call(awkward) if awkward else asyncio.Event().wait())
        waits, end = [], time.perf_counter() + seconds
        await asyncio.sleep(0.2)
        for source in itertools.cycle(sources):
            status, wait = await call(source)
            waits.append(wait if status == 200 else math.inf)
            if other.done() or time.perf_counter() > end:
                break
        other.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            return waits, "{} after {:.0f} s".format(*await other)
        return waits, "hung up" if awkward else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `gemma-keras serve`.")
    parser.add_argument("--data", required=True, help="English to French pairs")
    parser.add_argument("--loads", nargs="+", default=["1x20", "32x300"], help="CALLERSxREQUESTS; add ! for rough")
    parser.add_argument("--translated", help="what `translate` gave for the data's sources, to compare with")
    parser.add_argument(
        "--awkward", nargs="*", help="of nobody, tags, placeholders, sentence, word, list; default: all"
    )
    parser.add_argument("--patience", type=float, default=30, help="the seconds after which an awkward caller hangs up")
    options, flags = parser.parse_known_args()
    sources = [pair.source for pair in gemma_keras.read_pairs(options.data)]
    wanted = (
        dict(zip(sources, Path(options.translated).read_text().splitlines(), strict=True)) if options.translated else {}
    )
    command = [sys.executable, "-m", "gemma_keras", "serve", "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(itertools.dropwhile(lambda line: "Serving" not in line, server.stderr)).split()[-1]
            harness.table(["callers", "requests", "a second", "median wait", "95%", "lost", "same text", "GiB"])
            for load in options.loads:
                callers, count = map(int, load.rstrip("!").split("x"))
                began = time.perf_counter()
                answers, waits, lost = asyncio.run(_load(f"{url}/translate", sources, callers, count, "!" in load))
                rate = len(waits) / (time.perf_counter() - began)
                cuts = statistics.quantiles(waits, n=20)
                same = (
                    f"{sum(wanted[key] == text for key, text in answers.items())} of {len(answers)}" if wanted else ""
                )
                row = (
                    callers,
                    count,
                    f"{rate:.2f}",
                    f"{cuts[9]:.1f} s",
                    f"{cuts[18]:.1f} s",
                    lost,
                    same,
                    _resident(server),
                )
                print("|", " | ".join(map(str, row)), "|", flush=True)
            print()
            harness.table(["beside", "requests", "median wait", "longest wait", "the awkward request"])
            texts = _awkward_texts(sources)
            for kind in texts if options.awkward is None else options.awkward:
                waits, end = asyncio.run(_beside(f"{url}/translate", sources, texts[kind], options.patience))
                cells = kind, str(len(waits)), f"{statistics.median(waits):.1f} s", f"{max(waits):.1f} s", end
                print("|", " | ".join(cells), "|", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
