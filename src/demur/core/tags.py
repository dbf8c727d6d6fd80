"""How a row marks its n-grams, which only one expert reads.

They come after its other tokens, and have a tag in place of a weight. Weights are never below -2.
"""

from demur.core.contract import Row
from demur.core.steps import step

WORD = -3.0  # No n-gram: the token of the word that the next ones begin in.
WORD_PAIR = -4.0
CHARACTERS = -5.0


@step
def without_ngrams(row: Row) -> Row:
    stop = 0
    while stop < len(row.weights) and row.weights[stop] > WORD:
        stop += 1
    return Row(row.numbers, row.tokens[:stop], row.weights[:stop], row.time, row.sample_weight)
