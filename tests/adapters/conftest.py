import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def restless():
    """Labels that come in runs, so that the last one predicts the next but a late one does not."""
    random = np.random.default_rng(0)
    labels = np.cumsum(random.random(4000) < 0.02) % 2 == 1
    easy = random.random(4000) < 0.4
    rows = {"signal": easy * (4.0 * labels - 2) + random.normal(0, 0.3, 4000)}
    return pd.DataFrame(rows | {"noise": random.normal(size=4000)}), labels
