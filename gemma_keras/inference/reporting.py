"""What the user is told while a translation runs, and when it ends."""

import collections
import logging
import time
from collections.abc import Iterable
from typing import Self

from tqdm import tqdm

from gemma_keras.corpus.context import printable
from gemma_keras.text.segment import Checked, Problem

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOGS = 30
_SHOWN = 10


class TranslateBar:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, total: int | None, unit: str, *, quiet: bool = False) -> None:
        self.unit = unit
        self._bar = tqdm(total=total, unit=f" {unit}", disable=quiet or None, leave=False)
        self._logs = self._bar.disable and not quiet
        self._of = f" of {total:,}" if total else ""
        self._done, self._logged_at = 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def add(self, count: int) -> None:
        self._bar.update(count)
        self._done += count
        if self._logs and time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOGS:
            self._logged_at = time.monotonic()
            logger.info("Translated %s%s %s.", f"{self._done:,}", self._of, self.unit)


class Tally:
    """Counts translations, and keeps the first few that have each problem. `unit` is their name, such as "lines"."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.total = self.remembered = self.with_a_problem = self.needing_a_look = 0
        self._counts = collections.Counter[Problem]()
        self._first: dict[Problem, list[tuple[int, Checked]]] = collections.defaultdict(list)

    def add(self, results: Iterable[Checked]) -> None:
        for result in results:
            for problem in result.problems:
                self._counts[problem] += 1
                if self._counts[problem] <= _SHOWN:
                    self._first[problem].append((self.total, result))
            self.total += 1
            if result.made_by == "memory":
                self.remembered += 1
            if result.problems:
                self.with_a_problem += 1
            if result.needs_a_look:
                self.needing_a_look += 1

    def summary(self) -> str:
        """The end of a command's closing line."""
        text = (
            f"{self.remembered:,} from the memory, {self.total - self.remembered:,} from the model; "
            f"{self.needing_a_look:,} need a look"
        )
        if self.needing_a_look:
            unsure = self.needing_a_look - self.with_a_problem
            text += f" ({self.with_a_problem:,} for a problem, {unsure:,} for a low confidence)"
        return f"{text}."

    def warn_by_number(self, label: str, start: int) -> None:
        """A warning for each problem, with the numbers of the first translations, which count from `start`."""
        for problem in filter(self._counts.get, Problem):
            numbers = self._listed(problem, [str(start + index) for index, _ in self._first[problem]], ", ")
            count = f"{self._counts[problem]:,} of {self.total:,} {self.unit}"
            logger.warning("%s %s (%s %s).", count, problem.description, label, numbers)

    def warn_by_place(self) -> None:
        """A warning for each problem, with the places and the sources of the first translations."""
        for problem in filter(self._counts.get, Problem):
            segments = (result.segment for _, result in self._first[problem])
            places = self._listed(problem, [f'{each.place}: "{printable(each.text, 60)}"' for each in segments], "\n  ")
            logger.warning("%s %s %s:\n  %s", f"{self._counts[problem]:,}", self.unit, problem.description, places)

    def _listed(self, problem: Problem, items: list[str], separator: str) -> str:
        return separator.join([*items, "..."] if self._counts[problem] > _SHOWN else items)
