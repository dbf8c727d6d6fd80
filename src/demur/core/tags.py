"""The tags that mark a row's n-grams, which only the n-gram expert reads.

N-grams follow a row's other tokens, and have a tag in place of a weight. Weights are never below
-2.
"""

from demur.core.contract import Row
from demur.core.steps import step

WORD = -3.0  # A marker: the token of the word in which the following n-grams begin.
WORD_PAIR = -4.0
CHARACTERS = -5.0


@step
def without_ngrams(row: Row) -> Row:
    """Return a view of the row that ends before its first n-gram."""
    stop = 0
    while stop < len(row.weights) and row.weights[stop] > WORD:
        stop += 1
    return Row(row.numbers, row.tokens[:stop], row.weights[:stop], row.time, row.sample_weight)
