"""Classify a stream that cannot be trusted, and abstain to hold an error target."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.adapters.wrapped import Wrapped as Wrapped
    from demur.checkpoint import load as load
    from demur.checkpoint import open as open
    from demur.client import Client as Client
    from demur.commands.check import check as check
    from demur.core.decisions import ActionOutcome as ActionOutcome
    from demur.core.decisions import Decision as Decision
    from demur.core.decisions import Decisions as Decisions
    from demur.core.decisions import Outcome as Outcome
    from demur.errors import InputError as InputError
    from demur.models.abstention import AbstainBoost as AbstainBoost
    from demur.models.abstention import Vote as Vote
    from demur.models.cascade import Cascade as Cascade
    from demur.models.classifier import Classifier as Classifier
    from demur.models.drift import DriftEpochs as DriftEpochs
    from demur.models.drift import DriftERM as DriftERM
    from demur.models.drift import DriftPool as DriftPool
    from demur.models.keyed import Keyed as Keyed
    from demur.models.model import Model as Model
    from demur.models.scored import Scored as Scored

# Imported on first use, so that `demur --help` does not wait for Numba.
_HOMES = {
    "AbstainBoost": "demur.models.abstention",
    "ActionOutcome": "demur.core.decisions",
    "Cascade": "demur.models.cascade",
    "Classifier": "demur.models.classifier",
    "Client": "demur.client",
    "Decision": "demur.core.decisions",
    "Decisions": "demur.core.decisions",
    "DriftERM": "demur.models.drift",
    "DriftEpochs": "demur.models.drift",
    "DriftPool": "demur.models.drift",
    "InputError": "demur.errors",
    "Keyed": "demur.models.keyed",
    "Model": "demur.models.model",
    "Outcome": "demur.core.decisions",
    "Scored": "demur.models.scored",
    "Vote": "demur.models.abstention",
    "Wrapped": "demur.adapters.wrapped",
    "check": "demur.commands.check",
    "load": "demur.checkpoint",
    "open": "demur.checkpoint",
}
__all__ = [name for name in _HOMES if name != "open"]  # `import *` must not hide the built-in.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
