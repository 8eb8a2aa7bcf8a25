"""A million ratings of films. A sample is the user's `value()`, the film's, and a list of one score from -3 to 5."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.dataset.words import numbered
from headrace.fluid.paddle.reader.decorator import Reader

__all__ = [
    "MovieInfo",
    "UserInfo",
    "age_table",
    "fetch",
    "get_movie_title_dict",
    "max_job_id",
    "max_movie_id",
    "max_user_id",
    "movie_categories",
    "movie_info",
    "test",
    "train",
    "user_info",
]

URL, MD5 = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip", "c4d9eecfca2ab87c1945afe126590906"

age_table = [1, 18, 25, 35, 45, 50, 56]


class MovieInfo:
    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index, self.categories, self.title = int(index), categories, title

    def value(self) -> list[Any]:
        """The film's id, the ids of its categories, and those of the words in its title."""
        return self._value_in(_catalogue())

    def _value_in(self, catalogue: "_Catalogue") -> list[Any]:
        words = [catalogue.title_words[word] for word in self.title.lower().split()]
        return [self.index, [catalogue.categories[name] for name in self.categories], words]

    def __repr__(self) -> str:
        return f"<MovieInfo id({self.index}), title({self.title}), categories({self.categories})>"


class UserInfo:
    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        self.index, self.job_id = int(index), int(job_id)
        self.is_male, self.age = gender == "M", age_table.index(int(age))

    def value(self) -> list[int]:
        """The user's id, 0 for a man or 1 for a woman, a place in `age_table`, and the job's id."""
        return [self.index, int(not self.is_male), self.age, self.job_id]

    def __repr__(self) -> str:
        gender = "M" if self.is_male else "F"
        return f"<UserInfo id({self.index}), gender({gender}), age({age_table[self.age]}), job({self.job_id})>"


class _Catalogue(NamedTuple):
    movies: dict[int, MovieInfo]
    users: dict[int, UserInfo]
    title_words: dict[str, int]
    categories: dict[str, int]


def _table(path: str, name: str) -> Iterator[list[str]]:
    return (line.decode("latin1").split("::") for line in archives.lines(archives.zip_file(path, f"ml-1m/{name}.dat")))


def _catalogue() -> _Catalogue:
    return _catalogue_in(fetch())


@cache
def _catalogue_in(path: str) -> _Catalogue:
    with archives.reading(path):
        movies = {
            int(index): MovieInfo(index, categories.split("|"), re.sub(r"\(\d+\)$", "", title_and_year))
            for index, title_and_year, categories in _table(path, "movies")
        }
        users = {int(index): UserInfo(index, gender, age, job) for index, gender, age, job, _ in _table(path, "users")}
    words = {word for movie in movies.values() for word in movie.title.lower().split()}
    names = {name for movie in movies.values() for name in movie.categories}
    return _Catalogue(movies, users, numbered(sorted(words)), numbered(sorted(names)))


def _ratings(is_test: bool, rand_seed: int = 0, test_ratio: float = 0.1) -> Iterator[list[Any]]:
    path, catalogue, random = fetch(), _catalogue(), np.random.RandomState(rand_seed)
    with archives.reading(path):
        for user, movie, stars, _ in _table(path, "ratings"):
            if is_test == (random.random_sample() < test_ratio):
                about_movie = catalogue.movies[int(movie)]._value_in(catalogue)
                yield [*catalogue.users[int(user)].value(), *about_movie, [2 * float(stars) - 5]]


def train(**kwargs: Any) -> Reader:
    """The ratings that are not drawn for testing. The keywords are `rand_seed=0` and `test_ratio=0.1`.

    Unlike Fluid, the draws come from a generator of the reader's own. They are the same, but Fluid reseeds and shares
    NumPy's global one, so a script that also draws from that gets test samples among its training ones.
    """
    return lambda: _ratings(**{"is_test": False, **kwargs})


def test(**kwargs: Any) -> Reader:
    return train(**{"is_test": True, **kwargs})


def get_movie_title_dict() -> dict[str, int]:
    """Ids for the words of titles, in lower case.

    Unlike Fluid, these and the categories are numbered in sorted order. Fluid's order changes with each process,
    which spoils a saved model.
    """
    return _catalogue().title_words


def movie_categories() -> dict[str, int]:
    return _catalogue().categories


def movie_info() -> dict[int, MovieInfo]:
    return _catalogue().movies


def user_info() -> dict[int, UserInfo]:
    return _catalogue().users


def max_movie_id() -> int:
    return max(movie_info())


def max_user_id() -> int:
    return max(user_info())


def max_job_id() -> int:
    return max(user.job_id for user in user_info().values())


def fetch() -> str:
    return common.download(URL, "movielens", MD5)


__getattr__ = missing_names("paddle.dataset.movielens")
