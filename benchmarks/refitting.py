"""The peers that most teams run: a batch model, fitted again as labels arrive."""

from collections.abc import Callable, Collection
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union

Fit = Callable[[pd.DataFrame, NDArray[Any]], Callable[[pd.DataFrame], NDArray[Any]]]

_FIRST_LABELS = 20
_GROWTH = 1.5


def table_of(
    rows: pa.Table, codes: Collection[str] = (), ids: Collection[str] = ()
) -> pd.DataFrame:
    """Without ids and times. Strings, and the integer columns named as `codes`, are categories."""
    kept = [f.name for f in rows.schema if f.name not in ids and not pa.types.is_temporal(f.type)]
    table = rows.select(kept).to_pandas()
    named = [name for name in kept if name in codes or pa.types.is_string(rows[name].type)]
    return table.astype(dict.fromkeys(named, "category"))


def fit_trees(table: pd.DataFrame, labels: NDArray[Any]) -> Callable[[pd.DataFrame], NDArray[Any]]:
    model = lightgbm.LGBMClassifier(max_bin=63, reg_lambda=1, n_jobs=1, verbosity=-1)
    return model.fit(table, labels).predict_proba


def fit_text(table: pd.DataFrame, labels: NDArray[Any]) -> Callable[[pd.DataFrame], NDArray[Any]]:
    """TF-IDF of words, word pairs and character n-grams, with logistic regression."""
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    regression = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear"))
    model = make_pipeline(make_union(words, characters), regression)
    model.fit(table.iloc[:, 0].astype(str), labels)
    return lambda rows: model.predict_proba(rows.iloc[:, 0].astype(str))


def probabilities(
    fit: Fit,
    table: pd.DataFrame,
    labels: NDArray[Any],
    delay: int,
    share: float = 0.02,
    window: int | None = None,
) -> NDArray[np.float64]:
    """Row × label code, from the latest fit before each row.

    It is fitted whenever the labels have grown by half, and at least after each `share` of the
    stream: to all the labels that have come, or to the last `window`.
    """
    found = np.zeros((len(labels), labels.max() + 1))
    count, longest = _FIRST_LABELS, max(int(share * len(labels)), 1)
    while count + delay < len(labels):
        following = min(int(count * _GROWTH), count + longest)
        known = slice(max(count - (window or count), 0), count)
        decided, classes = slice(count + delay, following + delay), np.unique(labels[known])
        found[decided, classes] = (
            fit(table[known], labels[known])(table[decided]) if len(classes) > 1 else 1
        )
        count = following
    return found
