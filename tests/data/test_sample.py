"""What a run remembers of its training text."""

from gemma_keras import Pair
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.template import Template

LABELS = [Pair(f"Item {number}", f"Article {number}") for number in range(2100)]
PARAGRAPHS = [Pair(f"{number} " + "word " * 18, f"{number} " + "mot " * 18) for number in range(2100)]


def test_the_sample_is_of_all_pairs_whatever_their_order_and_batches():
    whole = TrainingSample().extended(LABELS + PARAGRAPHS)
    in_parts = TrainingSample().extended(PARAGRAPHS).extended(LABELS[:50]).extended(LABELS[50:])

    assert set(whole.pairs) == set(in_parts.pairs) != set(TrainingSample(seed=1).extended(LABELS + PARAGRAPHS).pairs)
    assert (len(whole.pairs), len(whole.sources)) == (2000, 4200)
    assert whole.long_source() > len(PARAGRAPHS[-1].source)
    examples = whole.examples(Template(prefix="", suffix=""))
    assert {source.startswith("Item") for source, _ in examples} == {True, False}
