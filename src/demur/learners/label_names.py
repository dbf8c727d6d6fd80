"""Teaching the default classifier its labels' names, so that it can guess before any label comes.

Each name is learned as if it were a row's text, as in dataless classification (Chang, Ratinov, Roth
and Srikumar, 2008). Only the experts learn from these rows. To the gate they are no evidence.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core import pending
from demur.core.contract import Rows
from demur.core.engine import Engine
from demur.ensemble.classifier import State
from demur.features.labels import label_key

_WORD_BREAK = re.compile(r"[_\-./]+|(?<=[a-z])(?=[A-Z])")


def texts(options: Mapping[str, Any]) -> dict[Any, str]:
    """A text for each declared label: its name as words, and its description.

    A label such as 7 says nothing of its rows, and has a text only if it is described.
    """
    described = {label_key(label): text for label, text in options["label_descriptions"] or ()}
    found = {}
    for label in options["labels"] or ():
        is_word = isinstance(label, str) and any(map(str.isalpha, label))
        parts = [_WORD_BREAK.sub(" ", label) if is_word else None, described.get(label_key(label))]
        if any(parts):
            found[label] = ": ".join(filter(None, parts))
    return found


def teach(engine: Engine, blank: State, rows: Mapping[int, Rows]) -> None:
    """Have an engine's experts learn a row for each code. `blank` lends the parts that must not."""
    untaught = "gate", "guard", "missing_columns", "novelty", "stacker"
    own = {part: getattr(engine.state, part) for part in untaught}
    lent = engine.state._replace(**{part: getattr(blank, part) for part in own})
    scratch = Engine(lent, pending.init(None, 0), engine.width, engine.memo_size)
    scratch.jobs = engine.jobs
    for code, row in rows.items():
        scratch.replay(row, np.array([code], np.int16), 0)
    engine.state = scratch.state._replace(**own)
    engine.want(*engine.wanted)  # It binds the kernel to the new state.
