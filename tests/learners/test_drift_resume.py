import numpy as np
import pytest

from demur import DriftEpochs, DriftERM, DriftPool
from demur.checkpoint import load
from demur.simulate.drift.streams import Band, Circle, Thresholds

ROWS, DELAY = 1300, 7
BAND, LINE = Band(drift_rate=1e-3, dimension=4).take(ROWS), Thresholds(drift_rate=1e-3).take(ROWS)

MODELS = {
    "pool": (DriftPool, BAND),
    "practical": (lambda: DriftEpochs(np.float32(1e-3), iterates=np.int64(5)), BAND),
    "theorem": (lambda: DriftEpochs(0.01, noise=0.2, preset="theorem"), BAND),
    "realizable": (lambda: DriftEpochs(1e-3, preset="realizable"), BAND),
    "thresholds": (DriftERM, LINE),
    "halfplanes": (lambda: DriftERM("halfplanes"), Circle(drift_rate=1e-3).take(ROWS)),
    "finite": (
        lambda: DriftERM(np.where(np.tri(8), -1, 1), window=30),
        LINE._replace(x=np.floor(8 * LINE.x)),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("build", "sample"), MODELS.values(), ids=MODELS)
def test_resuming_with_labels_pending_changes_no_decision(build, sample, tmp_path):
    whole = build().replay(sample.x, sample.label, DELAY)
    model, guesses, reasons = build(), [], []
    for rows in np.split(np.arange(ROWS), [1, 9, 60, 163, 640, 1025]):
        model.preview(sample.x[:3])
        model.save(tmp_path / "model.demur")
        model = load(tmp_path / "model.demur")
        decisions = model.replay(sample.x[rows], sample.label[rows], DELAY)
        guesses += decisions.guess.tolist()
        reasons += decisions.reason.tolist()
    assert guesses == whole.guess.tolist() and reasons == whole.reason.tolist()


@pytest.mark.parametrize(("build", "sample"), MODELS.values(), ids=MODELS)
def test_row_by_row_equals_replay(build, sample):
    x, labels, model, guesses = sample.x[:400], sample.label[:400], build(), []
    for row, label in zip(x.tolist(), labels.tolist(), strict=True):
        decision = model.decide({f"x{index}": value for index, value in enumerate(row)})
        model.label(decision.id, label)
        guesses.append(decision.guess)
    assert guesses == build().replay(x, labels).guess.tolist()
