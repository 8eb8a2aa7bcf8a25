"""`sklearn.cross_validation`, whose splitters were told about the data when they were made, and then iterated over."""

import inspect
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from headrace.extras import library

_base, _selection, _utils, _multiclass = (
    library(f"sklearn.{name}", "examples") for name in ("base", "model_selection", "utils", "utils.multiclass")
)
_Split = tuple[Any, Any]


class _Folds:
    """Tests on each fold in turn. Any shuffling is done once, so every pass gives the same splits."""

    def __init__(self, fold_of_row: Any, n_folds: int) -> None:
        self._fold_of_row = fold_of_row
        self.n = len(fold_of_row)
        self.n_folds = n_folds

    def __iter__(self) -> Iterator[_Split]:
        for fold in range(self.n_folds):
            yield np.flatnonzero(self._fold_of_row != fold), np.flatnonzero(self._fold_of_row == fold)

    def __len__(self) -> int:
        return self.n_folds


def _deal(n: int, n_folds: int, generator: Any) -> Any:
    """The fold of each of `n` rows: runs of nearly equal length, over shuffled rows if there is a generator."""
    if int(n_folds) != n_folds or not 2 <= n_folds <= n:
        raise ValueError(f"n_folds must be a whole number from 2 to the number of samples ({n}), got {n_folds}")
    fold_of_row = np.empty(n, int)
    for fold, rows in enumerate(np.array_split(generator.permutation(n) if generator else np.arange(n), int(n_folds))):
        fold_of_row[rows] = fold
    return fold_of_row


class KFold(_Folds):
    def __init__(self, n: int, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> None:
        generator = _utils.check_random_state(random_state) if shuffle else None
        super().__init__(_deal(int(n), n_folds, generator), int(n_folds))


class StratifiedKFold(_Folds):
    """Deals each class by itself, which today's class of this name does not."""

    def __init__(self, y: Any, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> None:
        self.y = _utils.column_or_1d(y)
        labels, counts = np.unique(self.y, return_counts=True)
        if n_folds > counts.max():
            raise ValueError(f"n_folds is {n_folds}, but the largest class has {counts.max()} samples")
        generator = _utils.check_random_state(random_state) if shuffle else None
        self.test_folds = np.empty(len(self.y), int)
        for label, count in zip(labels, counts):
            self.test_folds[self.y == label] = _deal(max(count, int(n_folds)), n_folds, generator)[:count]
        super().__init__(self.test_folds, int(n_folds))


class LeaveOneOut(_Folds):
    def __init__(self, n: int) -> None:
        super().__init__(np.arange(int(n)), int(n))


class LeaveOneLabelOut(_Folds):
    def __init__(self, labels: Any) -> None:
        distinct, fold_of_row = np.unique(labels, return_inverse=True)
        super().__init__(fold_of_row, len(distinct))


class _Draws:
    """Today's random splitters draw what the old ones did, anew on each pass."""

    def __init__(self, splitter: Any, y: Any) -> None:
        self._splitter = splitter
        self._y = y
        self.n = len(y)
        self.n_iter: int = splitter.n_splits

    def __iter__(self) -> Iterator[_Split]:
        yield from self._splitter.split(self._y, self._y)

    def __len__(self) -> int:
        return self.n_iter


class ShuffleSplit(_Draws):
    def __init__(
        self, n: int, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
    ) -> None:
        options = {"test_size": test_size, "train_size": train_size, "random_state": random_state}
        super().__init__(_selection.ShuffleSplit(n_iter, **options), np.arange(n))


class StratifiedShuffleSplit(_Draws):
    def __init__(
        self, y: Any, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
    ) -> None:
        options = {"test_size": test_size, "train_size": train_size, "random_state": random_state}
        super().__init__(_selection.StratifiedShuffleSplit(n_iter, **options), np.asarray(y))


def splits_for(estimator: Any, X: Any, y: Any, cv: Any) -> list[_Split]:
    """What `cv` meant: three folds by default, stratified for a classifier."""
    cv = 3 if cv is None else cv
    if not isinstance(cv, Integral):
        return list(cv)
    if _base.is_classifier(estimator) and y is not None and _multiclass.type_of_target(y) in ("binary", "multiclass"):
        return list(StratifiedKFold(y, int(cv)))
    return list(KFold(X.shape[0] if hasattr(X, "shape") else len(X), int(cv)))


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int = 1,
    verbose: int = 0,
    fit_params: Any = None,
    pre_dispatch: Any = "2*n_jobs",
) -> Any:
    options = {"scoring": scoring, "n_jobs": n_jobs, "verbose": verbose, "pre_dispatch": pre_dispatch}
    return validate(_selection.cross_val_score, estimator, X, y, cv, fit_params, error_score="raise", **options)


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    cv: Any = None,
    n_jobs: int = 1,
    verbose: int = 0,
    fit_params: Any = None,
    pre_dispatch: Any = "2*n_jobs",
) -> Any:
    options = {"n_jobs": n_jobs, "verbose": verbose, "pre_dispatch": pre_dispatch}
    return validate(_selection.cross_val_predict, estimator, X, y, cv, fit_params, **options)


def validate(function: Any, estimator: Any, X: Any, y: Any, cv: Any, fit_params: Any, **options: Any) -> Any:
    """Call one of today's functions, with the old meaning of `cv`."""
    options["params" if "params" in inspect.signature(function).parameters else "fit_params"] = fit_params
    return function(estimator, X, y, cv=splits_for(estimator, X, y, cv), **options)
