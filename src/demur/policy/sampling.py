"""The sampling of labels: random numbers for audits, and inverse propensity weights.

The feedback mode and the share of audits can change while rows are pending, so each such
*regime* is kept with the row after which it began.
"""

from typing import Any

import numpy as np

from demur.core.contract import Feedback, Prediction, Reason, Records
from demur.core.steps import step

_REGIME = np.dtype([("since", "i8"), ("feedback", "i8"), ("audit", "f8")])


def init(feedback: int, audit: float, room: int = 1) -> Records:
    """A table of regimes, the latest first. Spare room is filled with copies."""
    return np.array([(0, feedback, audit)] * room, _REGIME)


@step
def change_audit(regimes: Records, since: int, audit: float) -> None:
    """Begin a regime with another audit rate. To make room, the second oldest is dropped."""
    for index in range(len(regimes) - 2, 0, -1):
        later, earlier = regimes[index - 1], regimes[index]
        earlier["since"], earlier["feedback"] = later["since"], later["feedback"]
        earlier["audit"] = later["audit"]
    regimes[0]["since"], regimes[0]["audit"] = since, audit


@step
def weight(regimes: Records, row: int, prediction: Prediction) -> float:
    """A row's inverse propensity weight: 1/P(its label is asked for), or 0 if it was not asked.

    Sums with these weights are Horvitz–Thompson estimates of the sums over all rows.
    """
    if not np.isnan(prediction.audit_probability):
        return 1 / prediction.audit_probability if prediction.audit else 0.0
    index = 0
    while index + 1 < len(regimes) and row <= regimes[index]["since"]:
        index += 1
    regime = regimes[index]
    if prediction.reason != Reason.ANSWERED.value:
        return 1.0 * (regime["feedback"] != Feedback.ANSWERED.value)
    return (
        prediction.audit / regime["audit"] if regime["feedback"] == Feedback.REVIEWED.value else 1.0
    )


@step
def uniform(seed: int, row: int) -> float:
    """A uniform number that depends only on the seed and the row, by the SplitMix64 generator."""
    bits = (np.uint64(row) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53


@step
def secret_uniform(key_low: int, key_high: int, row: int, risk: float) -> float:
    """A uniform number that cannot be predicted without the key, even from all earlier ones.

    The risk is hashed too, so that models that share a key do not audit the same row numbers.
    """
    salt = np.float32(-1.0 if np.isnan(risk) else risk).view(np.int32)
    bits = siphash(np.uint64(key_low), np.uint64(key_high), np.uint64(row), np.uint64(salt))
    return float(bits >> np.uint64(11)) / 2.0**53


@step
def siphash(key_low: Any, key_high: Any, first: Any, second: Any) -> Any:
    """SipHash-2-4 of a message of two 64-bit words. All are of type uint64.

    Aumasson and Bernstein, "SipHash: a fast short-input PRF", 2012, section 2.
    """
    a, b = key_low ^ np.uint64(0x736F6D6570736575), key_high ^ np.uint64(0x646F72616E646F6D)
    c, d = key_low ^ np.uint64(0x6C7967656E657261), key_high ^ np.uint64(0x7465646279746573)
    length_word = np.uint64(16 << 56)
    for word in (first, second, length_word):
        a, b, c, d = _sip_rounds(a, b, c, d ^ word, 2)
        a ^= word
    a, b, c, d = _sip_rounds(a, b, c ^ np.uint64(0xFF), d, 4)
    return a ^ b ^ c ^ d


@step
def _sip_rounds(a: Any, b: Any, c: Any, d: Any, rounds: int) -> tuple[Any, Any, Any, Any]:
    for _ in range(rounds):
        a, c = a + b, c + d
        b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
        a, c = _rotated(a, 32) + d, c + b
        b, d = _rotated(b, 17) ^ c, _rotated(d, 21) ^ a
        c = _rotated(c, 32)
    return a, b, c, d


@step
def _rotated(word: Any, bits: int) -> Any:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))
