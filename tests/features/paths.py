"""The encoder's two paths, with results that compare bit for bit."""

from itertools import pairwise

import numpy as np

from demur.features.frames import as_table


def bits(numbers, tokens, weights):
    return np.float64(numbers).tobytes(), list(tokens), np.float32(weights).tobytes()


def by_row(encoder, rows):
    return [bits(*encoder.encode_row(row)) for row in rows]


def by_table(encoder, rows):
    encoded = []
    for piece in encoder.encode(as_table(rows)):
        assert piece.numbers.flags.c_contiguous
        assert piece.numbers.flags.writeable
        for numbers, (start, stop) in zip(piece.numbers, pairwise(piece.starts), strict=True):
            encoded.append(bits(numbers, piece.tokens[start:stop], piece.weights[start:stop]))
    return encoded
