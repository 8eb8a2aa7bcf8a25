"""Prints splits, scores and searches. splits.txt is its output on scikit-learn 0.19.2."""

import json
import sys

import numpy as np
from scipy.stats import uniform
from sklearn import cross_validation as old
from sklearn.grid_search import GridSearchCV, RandomizedSearchCV
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier


def show(label, value):
    sys.stdout.write(label + " " + json.dumps(value, sort_keys=True, separators=(",", ":")) + "\n")


def rounded(values):
    return np.round(values, 6).tolist()


def letters(rows):
    return "".join(chr(ord("a") + row) for row in rows)


generator = np.random.RandomState(0)
X = generator.randn(23, 3)
y = generator.permutation([2] * 11 + [0] * 7 + [1] * 5)
target = X.sum(1) + generator.randn(23)
weights = {"sample_weight": generator.rand(23)}

splitters = [
    ("KFold", old.KFold(23)),
    ("KFold shuffled", old.KFold(23, n_folds=4, shuffle=True, random_state=1)),
    ("KFold unused seed", old.KFold(7, 2, random_state=1)),
    ("KFold generator", old.KFold(7, 2, True, np.random.RandomState(2))),
    ("StratifiedKFold", old.StratifiedKFold(y)),
    ("StratifiedKFold shuffled", old.StratifiedKFold(y, 4, True, 3)),
    ("StratifiedKFold rare class", old.StratifiedKFold(list("bbabbabbb"), 3, True, 4)),
    ("ShuffleSplit", old.ShuffleSplit(23, 2, random_state=5)),
    ("ShuffleSplit sizes", old.ShuffleSplit(23, 2, train_size=0.5, random_state=np.random.RandomState(6))),
    ("StratifiedShuffleSplit", old.StratifiedShuffleSplit(y, 3, 0.3, random_state=7)),
    ("StratifiedShuffleSplit ties", old.StratifiedShuffleSplit([0, 1, 2] * 6, 3, 4, 8, 8)),
    ("LeaveOneOut", old.LeaveOneOut(3)),
    ("LeaveOneLabelOut", old.LeaveOneLabelOut([5, 1, 5, 3])),
]
for name, splitter in splitters:
    for _ in range(2):
        show(name, [len(splitter), [letters(train) + "|" + letters(test) for train, test in splitter]])
for options in {}, {"test_size": 0.33}, {"train_size": 0.7}, {"test_size": 5, "stratify": y}:
    show("train_test_split", [letters(part) for part in old.train_test_split(np.arange(23), random_state=9, **options)])

neighbours = KNeighborsClassifier(3)
show("score classes", rounded(old.cross_val_score(neighbours, X, y)))
show("score splitter", rounded(old.cross_val_score(neighbours, X, y, "accuracy", splitters[1][1])))
show("score weights", rounded(old.cross_val_score(Ridge(), X, target, cv=4, fit_params=weights)))
show("predict", old.cross_val_predict(neighbours, X, y, 4).tolist())

grid = {"n_neighbors": [1, 3, 5], "p": [1, 2]}
searches = [
    ("grid", GridSearchCV(neighbours, grid), y),
    ("grid unweighted", GridSearchCV(neighbours, grid, iid=False, cv=4), y),
    ("grid weights", GridSearchCV(Ridge(), {"alpha": [1, 9]}, "neg_mean_squared_error", weights), target),
    ("random lists", RandomizedSearchCV(neighbours, grid, 3, random_state=1), y),
    (
        "random draws",
        RandomizedSearchCV(Ridge(), {"alpha": uniform(0, 9), "tol": [0.1, 0.2]}, 3, random_state=1),
        target,
    ),
]
np.random.seed(0)
for name, search, truth in searches:
    search.fit(X, truth)
    for parameters, mean, scores in search.grid_scores_:
        show(name, [rounded([parameters[key] for key in sorted(parameters)]), rounded(mean), rounded(scores)])
    best = [search.best_params_[key] for key in sorted(search.best_params_)]
    show(name, [rounded(best), rounded([search.best_score_, search.score(X, truth)]), rounded(search.predict(X[:3]))])
show("nested", rounded(old.cross_val_score(GridSearchCV(neighbours, grid, cv=2), X, y)))
