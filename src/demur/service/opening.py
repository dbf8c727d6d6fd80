"""Opening the state to serve, or starting one from the options of `demur run`."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from itertools import combinations

from demur.commands import models
from demur.commands.compiling import rehearse
from demur.commands.settings import Settings, contradiction
from demur.ensemble.trees.job import Job
from demur.errors import InputError
from demur.features.cells import name_key
from demur.learners.base import Learner
from demur.monitoring.state import merged_columns
from demur.runtime.runtime import Runtime
from demur.runtime.schema import InputSchema
from demur.runtime.writer import GroupCommitWriter

_PARTS = ("label", "id", "key")


def open_writer(stack: ExitStack, path: str, settings: Settings) -> GroupCommitWriter:
    """The writer of a state, which `stack` closes. Options that contradict it are refused."""
    _check_distinct(settings)
    writer = GroupCommitWriter(
        stack, path, lambda: Runtime.new(_new_learner(settings), settings.key)
    )
    runtime = writer.runtime
    models.check_agrees(runtime.learner, settings, None)

    def apply_options(runtime: Runtime) -> None:
        runtime.learner.labels.settle_na(settings.na)
        runtime.use_schema(_schema(runtime, settings))

    if writer.is_leading:
        with runtime.transaction():
            apply_options(runtime)
    else:
        _schema(runtime, settings)  # It refuses options now, and not in the middle of a failover.
        writer.apply_options = apply_options
    rehearse(runtime.learner)
    Job.starts_at_once = True
    return writer


def _new_learner(settings: Settings) -> Learner:
    """A service's labels come from its reviewers, so by default audits check its answers.

    Where a label is assumed, silence checks them, and the blocking ones are audited anyway.
    """
    options = settings.options
    is_audited = "audit" in models.learner_class(settings).config_class.declared()
    if is_audited and options.get("assume") is None:
        settings = replace(settings, options={"feedback": "reviewed"} | options)
    return models.new_learner(settings, None)


def _check_distinct(settings: Settings) -> None:
    named = [(part, name) for part in _PARTS if (name := getattr(settings, part))]
    for (one, name), (other, same) in combinations(named, 2):
        if name_key(name) == name_key(same):
            raise InputError(f"{name!r} cannot be both the {one} and the {other}")


def _schema(runtime: Runtime, settings: Settings) -> InputSchema:
    schema, met = deepcopy(runtime.schema), merged_columns(runtime.summaries(), None)
    schema.key = runtime.header.key_column
    if settings.key and runtime.header.key_column is None:
        raise InputError("--key contradicts the saved state, which holds a single model")
    for part in _PARTS:
        given, saved = getattr(settings, part), getattr(schema, part)
        if given and saved and name_key(given) != name_key(saved):
            raise contradiction(part, given, saved)
        setattr(schema, part, saved or given)
    features = {name_key(column.name) for column in met if column.role != "ignored"}
    for name in filter(None, (settings.label, settings.id, *settings.ignore)):
        if name_key(name) in features:
            raise InputError(f"the saved state was given {name!r} as a feature. Start a new state")
    ignored = (name for name in settings.ignore if name_key(name) != name_key(schema.key))
    schema.ignore = list(dict.fromkeys([*schema.ignore, *ignored]))
    return schema
