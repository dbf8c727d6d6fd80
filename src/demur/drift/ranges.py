"""The values that the model's parameters may take (Definition 1.1)."""

from demur.errors import InputError


def check(*, drift_rate: float = 0.5, margin: float = 1.0, noise: float = 0.0) -> None:
    """Refuse whichever of Δ, γ and η is given and lies out of range."""
    if not 0 < drift_rate < 1:
        raise InputError(f"the drift rate must be above 0 and below 1, not {drift_rate}")
    if not 0 < margin <= 1:
        raise InputError(f"the margin must be above 0 and at most 1, not {margin}")
    if not 0 <= noise < 0.5:
        raise InputError(f"the noise must be at least 0 and below 0.5, not {noise}")
