"""Attacks on a stream that has a clock."""

import numpy as np
import pytest
from pyarrow import csv

from demur import Scored
from demur.simulate.attacks import ATTACKS, Attack
from tests.commands.scores import payments

RUN = "run in.csv --label label --id id --score score --time time"
DAY = 500


@pytest.mark.parametrize("name", ATTACKS)
def test_a_delay_in_time_equals_label_times_as_late(demur, name):
    rows = payments(5 * DAY)
    csv.write_csv(rows, "in.csv")
    by_delay = demur(f"{RUN} --inject {name} --delay 6h")
    known = rows["time"].to_numpy() + np.timedelta64(6, "h")
    csv.write_csv(rows.append_column("known", [known]), "in.csv")
    by_times = demur(f"{RUN} --inject {name} --label-time known")
    assert by_delay["clean"]["answered"] > 0 < by_delay["injected"]["rows"]
    assert (by_delay["clean"], by_delay["injected"]) == (by_times["clean"], by_times["injected"])


@pytest.mark.parametrize("name", ATTACKS)
def test_an_injected_row_has_the_time_of_the_row_before_it(name):
    times = []

    class Watched(Scored):
        def replay(self, X, *arguments, **options):
            if self is model:
                times.extend(X["time"].to_pylist())
            return super().replay(X, *arguments, **options)

    rows, model = payments(3 * DAY), Watched("score", time="time")
    _, injected = Attack(name).replay(model, rows.select(["time", "score"]), rows["label"], "2h")
    places = np.flatnonzero(injected)
    assert len(places) > DAY
    assert [times[place] for place in places] == [times[place - 1] for place in places]
