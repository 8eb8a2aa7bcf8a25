"""`sklearn.grid_search`, which weighted each fold by its size and reported `grid_scores_`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from headrace.extras import library
from headrace.legacy.splitting import splits_for, validate

_base, _metrics, _selection, _utils = (
    library(f"sklearn.{name}", "examples") for name in ("base", "metrics", "model_selection", "utils")
)
_OF_EACH_FIT = ("error_score", "fit_params", "n_jobs", "pre_dispatch", "scoring", "verbose")
_OF_THE_BEST = frozenset(
    {"classes_", "decision_function", "inverse_transform", "predict", "predict_log_proba", "predict_proba", "transform"}
)


class GridScore(NamedTuple):
    parameters: dict[str, Any]
    mean_validation_score: float
    cv_validation_scores: Any

    def __repr__(self) -> str:
        spread = np.std(self.cv_validation_scores)
        return f"mean: {self.mean_validation_score:.5f}, std: {spread:.5f}, params: {self.parameters}"


@dataclass(eq=False)
class ParameterSampler:
    param_distributions: dict[str, Any]
    n_iter: int
    random_state: Any = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        choices = self.param_distributions
        if not any(hasattr(each, "rvs") for each in choices.values()):
            yield from _selection.ParameterSampler(choices, self.n_iter, random_state=self.random_state)
            return
        generator = _utils.check_random_state(self.random_state)
        for _ in range(self.n_iter):
            # The seed chose from lists only. Distributions drew from NumPy's global generator.
            yield {
                name: each.rvs() if hasattr(each, "rvs") else each[generator.randint(len(each))]
                for name, each in sorted(choices.items())
            }

    def __len__(self) -> int:
        return self.n_iter


class _Search(_base.BaseEstimator):  # type: ignore[misc,name-defined]
    def _candidates(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def _with(self, parameters: dict[str, Any]) -> Any:
        return _base.clone(self.estimator).set_params(**parameters)

    def fit(self, X: Any, y: Any = None) -> "_Search":
        splits = splits_for(self.estimator, X, y, self.cv)
        weights = [len(test) if self.iid else 1 for _, test in splits]
        options = {name: getattr(self, name) for name in _OF_EACH_FIT}
        self.grid_scores_ = []
        for candidate in self._candidates():
            # Not today's search, which also gives `sample_weight` to the scorer.
            scores = validate(_selection.cross_val_score, self._with(candidate), X, y, splits, **options)
            self.grid_scores_.append(GridScore(candidate, float(sum(scores * weights) / sum(weights)), scores))
        self.best_params_, self.best_score_, _ = max(self.grid_scores_, key=lambda each: each.mean_validation_score)
        self.scorer_ = _metrics.check_scoring(self.estimator, scoring=self.scoring)
        if self.refit:
            self.best_estimator_ = self._with(self.best_params_)
            self.best_estimator_.fit(*([X] if y is None else [X, y]), **self.fit_params or {})
        return self

    def score(self, X: Any, y: Any = None) -> Any:
        return self.scorer_(self.best_estimator_, X, y)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_BEST:
            return object.__getattribute__(self, name)
        return getattr(vars(self).get("best_estimator_", self.estimator), name)

    def __sklearn_tags__(self) -> Any:
        """A search over classifiers is a classifier, and so is given stratified folds."""
        return self.estimator.__sklearn_tags__()

    @property
    def _estimator_type(self) -> Any:
        """The same, before scikit-learn 1.6."""
        return self.estimator._estimator_type


@dataclass(eq=False, repr=False)
class GridSearchCV(_Search):
    estimator: Any
    param_grid: Any
    scoring: Any = None
    fit_params: Any = None
    n_jobs: int = 1
    iid: bool = True
    refit: bool = True
    cv: Any = None
    verbose: int = 0
    pre_dispatch: Any = "2*n_jobs"
    error_score: Any = "raise"

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return list(_selection.ParameterGrid(self.param_grid))


@dataclass(eq=False, repr=False)
class RandomizedSearchCV(_Search):
    estimator: Any
    param_distributions: Any
    n_iter: int = 10
    scoring: Any = None
    fit_params: Any = None
    n_jobs: int = 1
    iid: bool = True
    refit: bool = True
    cv: Any = None
    verbose: int = 0
    pre_dispatch: Any = "2*n_jobs"
    random_state: Any = None
    error_score: Any = "raise"

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return ParameterSampler(self.param_distributions, self.n_iter, self.random_state)
