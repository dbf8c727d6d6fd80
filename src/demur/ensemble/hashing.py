"""Integer hashes, which also serve as reproducible random draws."""

from demur.core.steps import step

_MASK = 0xFFFFFFFF


@step
def mix(number: int, salt: int) -> int:
    """Return a 32-bit hash of an integer, by multiplications and xor-shifts."""
    bits = ((number & _MASK) + (number >> 32) * 0x2545F491 + (salt + 1) * 0x9E3779B1) & _MASK
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & _MASK
    bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & _MASK
    return bits ^ (bits >> 16)


@step
def uniform(count: int) -> float:
    """Return the pseudo-random draw number `count`, strictly between 0 and 1."""
    return (mix(count, 0) + 0.5) / (_MASK + 1)
