"""A snapshot whose checksums hold, but whose counts do not fit its arrays."""

import subprocess
import sys

import pytest

import demur
from tests.test_contract import LEARNERS

# In a process of its own, since a count that reached a kernel would crash it.
SPOIL = """
import sys
import numpy as np
import demur
from demur.runtime.streams import reporting_damage
from tests.test_contract import LEARNERS, Case

case = Case(next(learner for learner in LEARNERS if learner.name == sys.argv[1]), None, 0)
case.replay(model := case.new(), 0, 400)
manifest, parts, refused = model.learner.snapshot().manifest(), model.learner.snapshot().parts(), 0

def spoiled(array):
    if array.ndim and len(array):
        yield np.concatenate([array, array, array[:1]])
    fields = [name for name in array.dtype.names or () if array.dtype[name].kind in "iu"]
    for field in fields or [...] * (array.dtype.kind in "iu"):
        for value in (2**30, -(2**30)):
            changed = array.copy()
            changed[field] = np.array(value).astype(changed[field].dtype)
            yield changed

for part, arrays in parts.items():
    for name, array in arrays.items():
        for changed in spoiled(array):
            print(part, name, file=sys.stderr, flush=True)
            blank = case.new()
            try:
                with reporting_damage("m.demur"):
                    blank.learner.restore(manifest, parts | {part: arrays | {name: changed}})
                blank._runtime.header.rows = blank.rows
                case.replay(blank, 400, 430)
            except demur.InputError:
                refused += 1
print(refused)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [learner.name for learner in LEARNERS if learner is not demur.Wrapped]
)
def test_it_is_refused_or_does_no_harm(name, request):
    command, root = [sys.executable, "-c", SPOIL, name], request.config.rootpath
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, timeout=300)
    assert done.returncode == 0, done.stderr[-1500:]
    assert int(done.stdout) > 0
