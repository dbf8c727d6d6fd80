"""The arrays that hold the histories of all values."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Floats32, Integers, Records, scalars
from demur.ensemble.arrays import fields, lengthened
from demur.ensemble.history import columns, events, index, velocity
from demur.ensemble.inputs import Shape
from demur.policy import zones

VALUE = np.dtype(
    [
        ("rows", "u4"),
        ("first_side", "f4"),  # Labels of the first class.
        ("second_side", "f4"),  # Labels of all other classes.
        ("recent", "f4"),  # The second side's rate among the latest.
        ("leader", "f4"),  # The commonest class, by Boyer and Moore's majority vote.
        ("lead", "f4"),
    ]
)


@fields(growing=("values", "events", "amounts", "velocities", "gaps"))
class Contents(NamedTuple):
    """Each entry's history. All but `values` have no rows until there is an entity."""

    values: Records
    events: Records
    amounts: Records
    velocities: Records
    gaps: Floats32


@fields(unsaved=("settings", "utc_offsets", "keys", "entries"))
class History(NamedTuple):
    """The columns with histories, their values' entries, and the current row's place in them."""

    counts: Records
    columns: columns.Columns
    known: index.Index
    contents: Contents
    settings: Records
    utc_offsets: Floats  # Of the state's time zone.
    keys: Integers  # For each chosen column of the current row: its value's key, or -1.
    entries: Integers  # That value's entry, or -1.


def init(shape: Shape) -> History:
    """Return empty histories."""
    return History(
        scalars(first_side=0.0, second_side=0.0),
        columns.init(shape),
        index.init(),
        Contents(
            np.zeros(index.FIRST_ENTRIES, VALUE),
            np.zeros(0, events.EVENTS),
            np.zeros((0, events.AMOUNTS), events.AMOUNT),
            np.zeros(0, velocity.VELOCITY),
            np.zeros((0, velocity.RECENT - 1), np.float32),
        ),
        scalars(
            timed=shape.timed,
            assumes=shape.assumed != NO_LABEL,
            features=columns.feature_count(shape),
        ),
        zones.utc_offsets(shape.zone),
        np.zeros(columns.MOST_COLUMNS, np.int64),
        np.zeros(columns.MOST_COLUMNS, np.int64),
    )


def with_room(history: History) -> History:
    """Return the histories with contents as long as their index, in each array that is in use."""
    room, contents = len(history.known.entries), history.contents
    in_use = len(contents) if history.columns.counts[0]["entities"] else 1
    if all(len(array) == room for array in contents[:in_use]):
        return history
    longer = (
        array if len(array) == room else lengthened(array, room) for array in contents[:in_use]
    )
    return history._replace(contents=Contents(*longer, *contents[in_use:]))
