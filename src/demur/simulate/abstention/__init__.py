"""Adversaries that inject points among clean ones, and the game that scores a learner on them."""

from demur.simulate.abstention.adversary import Adversary, Errors, Fixed, Rounds, play
from demur.simulate.abstention.scenarios import SCENARIOS, trap

__all__ = ["SCENARIOS", "Adversary", "Errors", "Fixed", "Rounds", "play", "trap"]
