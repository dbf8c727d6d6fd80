"""Export of a stream as a CSV file that `demur run` can read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from demur.simulate.drift.base import Stream


def write_csv(stream: Stream, rounds: int, path: Path, clean: bool = False) -> None:
    """Write the columns x0, x1, ... and `label`. `clean` adds the label before noise."""
    with path.open("wb") as file:
        for number, sample in enumerate(stream.batches(rounds)):
            columns = {f"x{index}": values for index, values in enumerate(sample.x.T)}
            columns["label"] = (sample.label > 0).astype(np.int8)
            if clean:
                columns["clean"] = (sample.clean > 0).astype(np.int8)
            options = csv.WriteOptions(include_header=number == 0)
            csv.write_csv(pa.table(columns), file, options)
