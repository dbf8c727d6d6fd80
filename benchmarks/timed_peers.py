"""The peers on timed streams: batch models with hand-made histories, refitted as labels arrive."""

import itertools
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

BINARY, MULTICLASS = ("lightgbm", "catboost"), ("svm",)
REFITS = 14
FIRST_FIT = 0.3  # As a share of the rows.
# The columns that a person would give a history, in any stream that has them.
ENTITIES = {"card", "issuer", "rater", "ratee", "user", "page", "agent", "company", "project"}
ENTITIES |= {"License", "Inspector_Assigned"}

_HOUR, _DAY = 3600, 86400


class Arrivals(NamedTuple):
    """When each row can be trained on, in seconds. Infinite for never."""

    reported: NDArray[np.float64]  # When its real label comes.
    mature: NDArray[np.float64]  # When it has a label: the real one, or else an assumed 0.


def arrivals(
    times: pd.Series, delay: str | None, label_times: pa.ChunkedArray | None, after: str | None
) -> Arrivals:
    """Return when the labels come, given a fixed delay or else their own times."""
    given = times + pd.Timedelta(delay.upper()) if delay else label_times.to_pandas()
    reported = np.nan_to_num(_seconds(given), nan=np.inf)
    return Arrivals(reported, _seconds(times + pd.Timedelta(after.upper())) if after else reported)


def run(
    name: str, table: pd.DataFrame, times: pd.Series, labels: NDArray[Any], known: Arrivals
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Return a peer's guesses, and its probabilities of a 1 or else its margins."""
    now = _seconds(times)
    if name in BINARY:
        table = _with_histories(table, times, labels, known)
    guesses, scores = np.full_like(labels, labels[0]), np.zeros(len(labels))
    edges = (np.linspace(FIRST_FIT, 1, REFITS + 1) * len(labels)).astype(int)
    for start, stop in itertools.pairwise(edges):
        rows = np.flatnonzero(known.mature[:start] < now[start])
        # Only an assumed label can be used before it is reported.
        taught = np.where(
            known.reported[rows] < now[start], labels[rows], np.zeros_like(labels[:1])
        )
        fit = {"lightgbm": _lightgbm, "catboost": _catboost, "svm": _svm}[name]
        guesses[start:stop], scores[start:stop] = fit(table.iloc[rows], taught, table[start:stop])
    return guesses, scores


def _with_histories(
    table: pd.DataFrame, times: pd.Series, labels: NDArray[Any], known: Arrivals
) -> pd.DataFrame:
    """Add the hour, the weekday and each entity's history, as they stood at each row's time."""
    now, added = _seconds(times), {"hour": times.dt.hour, "weekday": times.dt.weekday}
    for column in sorted(ENTITIES & set(table)):
        history = np.full((len(table), 8), np.nan)
        for rows in table.groupby(column).indices.values():
            own, before = now[rows], np.arange(len(rows))
            reports = np.sort(known.reported[rows][labels[rows] == 1])
            ones = np.searchsorted(reports, own)
            labelled = np.searchsorted(np.sort(np.minimum(*(at[rows] for at in known))), own)
            history[rows] = np.column_stack(
                [
                    before,
                    np.diff(own, prepend=np.nan),
                    before - np.searchsorted(own, own - _HOUR),
                    before - np.searchsorted(own, own - _DAY),
                    labelled,
                    ones,
                    ones / np.where(labelled, labelled, np.nan),
                    own - np.append(np.nan, reports)[ones],
                ]
            )
        added |= {f"{column}_{index}": feature for index, feature in enumerate(history.T)}
    strings = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    return table.astype(dict.fromkeys(table, float) | dict.fromkeys(strings, "category")).assign(
        **added
    )


def _lightgbm(train: pd.DataFrame, labels: NDArray[Any], test: pd.DataFrame) -> tuple[Any, Any]:
    model = lightgbm.LGBMClassifier(n_estimators=150, learning_rate=0.05, n_jobs=1, verbosity=-1)
    probabilities = model.fit(train, labels).predict_proba(test)[:, 1]
    return probabilities > 0.5, probabilities


def _catboost(train: pd.DataFrame, labels: NDArray[Any], test: pd.DataFrame) -> tuple[Any, Any]:
    import catboost

    categories = list(train.select_dtypes("category"))
    train, test = (
        part.assign(**{name: part[name].cat.codes for name in categories}) for part in (train, test)
    )
    model = catboost.CatBoostClassifier(
        150, 0.1, cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False
    )
    probabilities = model.fit(train, labels).predict_proba(test)[:, 1]
    return probabilities > 0.5, probabilities


def _svm(train: pd.DataFrame, labels: NDArray[Any], test: pd.DataFrame) -> tuple[Any, Any]:
    if list(train) == ["text"]:
        train, test = train["text"], test["text"]
        features = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True),
        )
    else:
        features = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(features, LinearSVC(C=0.2, random_state=0)).fit(train, labels)
    margins = model.decision_function(test)
    return model.classes_[margins.argmax(axis=1)], margins.max(axis=1)


def _seconds(times: pd.Series) -> NDArray[np.float64]:
    return (times - pd.Timestamp(0)).dt.total_seconds().to_numpy()
