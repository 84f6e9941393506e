"""Which pairs must stay on one side of the split, and which of those groups are held out for validation."""

import array
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from gemma_keras.corpus.pairs import Pair

_LINES_OF_A_PROMPT = 4
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Hashes:
    """Seeded hashes of each pair's texts, gathered as the pairs stream past."""

    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**64
        self.sources, self.targets, self.wholes = array.array("Q"), array.array("Q"), array.array("Q")
        # The texts that a whole prompt may be asking to translate, and the index of each one's pair.
        self._quoted, self._quoting = array.array("Q"), array.array("q")

    def add(self, pairs: Sequence[Pair]) -> None:
        for index, pair in enumerate(pairs, len(self.sources)):
            for line in pair.source.strip().split("\n")[-_LINES_OF_A_PROMPT:] if pair.whole_prompt else ():
                for text in {line.strip(), line.partition(": ")[2].strip()} - {""}:
                    self._quoted.append(xxh3_64_intdigest(text.encode(), self._seed))
                    self._quoting.append(index)
        sources = [xxh3_64_intdigest(pair.source.encode(), self._seed) for pair in pairs]
        targets = [xxh3_64_intdigest(pair.target.strip().encode(), self._seed) for pair in pairs]
        rests = [f"{pair.source_lang} {pair.target_lang} {pair.whole_prompt} {pair.target}".encode() for pair in pairs]
        self.sources.extend(sources)
        self.targets.extend(targets)
        self.wholes.extend(map(xxh3_64_intdigest, rests, sources))

    def groups(self, kept: np.ndarray, *, by_target: bool) -> np.ndarray:
        """A hash for each pair, shared by pairs with one source, by mirrors and, `by_target`, by pairs with one target.

        Only the `kept` pairs join groups together. A source that is a group by itself keeps its own hash.
        """
        sources, targets = np.asarray(self.sources), np.asarray(self.targets)
        links = (sources[kept], targets[kept]) if by_target else self._mirrors(kept)
        if not len(links[0]):
            return sources
        from scipy.sparse import coo_array, csgraph

        texts = np.unique(np.concatenate([sources, links[1]]))
        ends = tuple(np.searchsorted(texts, side) for side in links)
        count, group_of = csgraph.connected_components(coo_array((np.ones(len(ends[0])), ends), (len(texts),) * 2))
        sums = np.zeros(count, np.uint64)
        np.add.at(sums, group_of, texts)
        return sums[group_of[np.searchsorted(texts, sources)]]

    def _mirrors(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources of pairs that are each other's reverse, also where a prompt has words around its text."""
        owners = np.concatenate([np.arange(len(kept)), np.asarray(self._quoting, np.int64)])
        texts = np.concatenate([np.asarray(self.sources), np.asarray(self._quoted, np.uint64)])[kept[owners]]
        owners = owners[kept[owners]]
        targets, sources = np.asarray(self.targets)[owners], np.asarray(self.sources)[owners]
        _, first, second = np.intersect1d(texts * _ODD + targets, targets * _ODD + texts, return_indices=True)
        different = sources[first] != sources[second]
        return sources[first][different], sources[second][different]


def hold_out(groups: np.ndarray, fraction: float) -> np.ndarray:
    """Which pairs are held out: whole groups, in the order of their seeded hashes, up to the share.

    So the split does not depend on the order of the file, and adding data moves few pairs across.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    missing = min(round(fraction * len(groups)), len(groups) - 1)
    chosen = np.cumsum(sizes) <= missing
    missing -= int(sizes[chosen].sum())
    for group in np.flatnonzero(~chosen & (sizes <= missing)):
        if missing == 0:
            break
        if sizes[group] <= missing:
            chosen[group] = True
            missing -= sizes[group]
    rest = np.flatnonzero(~chosen)
    # What remains is too big to fit, but the smallest of it may come nearer than stopping short.
    if len(rest) > 1 and sizes[rest].min() < 2 * missing:
        chosen[rest[sizes[rest].argmin()]] = True
    return chosen[group_of]
