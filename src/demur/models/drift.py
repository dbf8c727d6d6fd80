"""The drift paper's models."""

from demur.learners.drift import DriftEpochs as DriftEpochs
from demur.learners.drift import DriftPool as DriftPool
from demur.learners.drift_erm import DriftERM as DriftERM
