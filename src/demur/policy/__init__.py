"""Selective classification: from a model's guess to an answer, an abstention or an audit.

`gate` is the entry point. It calibrates the guess's risk (`calibrator`, `probabilities`), holds it
against each target (`accounting`, over `ledger` and `controller`), and applies the review budget
and the audits (`reviews`, over `budget` and `sampling`). `censoring` estimates the mistakes whose
labels are overdue. `setup` builds and restores the gate's `state`.
"""
