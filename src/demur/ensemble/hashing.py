"""Hashes of whole numbers, which also serve as random draws that every run repeats."""

from demur.core.steps import step

_MASK = 0xFFFFFFFF


@step
def mix(number: int, salt: int) -> int:
    """32 bits, each of which depends on all the number's."""
    bits = ((number & _MASK) + (number >> 32) * 0x2545F491 + (salt + 1) * 0x9E3779B1) & _MASK
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & _MASK
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & _MASK
    return bits ^ (bits >> 16)


@step
def uniform(count: int) -> float:
    """Between 0 and 1, exclusive."""
    return (mix(count, 0) + 0.5) / (_MASK + 1)
