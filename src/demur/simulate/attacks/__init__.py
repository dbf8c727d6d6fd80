"""Rows injected into a real stream, to see what a model keeps answering."""

from demur.simulate.attacks.attack import ATTACKS, Attack

__all__ = ["ATTACKS", "Attack"]
