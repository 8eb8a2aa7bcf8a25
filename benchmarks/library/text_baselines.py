"""Baselines for reviews, clicks and the language model."""

import math
from collections import Counter

from parts import HELD_OUT, PARTS, read_tables, result
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

START, END = "<s>", "</s>"


def tuned_logistic_regression(description, features, labels, metric, strengths, **settings):
    scorer = get_scorer({"accuracy": "accuracy", "AUC": "roc_auc"}[metric])
    model = LogisticRegression(max_iter=1000, warm_start=True, **settings)
    values = {}
    for strength in strengths:
        model.set_params(C=strength).fit(features["train"], labels["train"])
        values[strength] = {part: scorer(model, features[part], labels[part]) for part in HELD_OUT}
    best = max(strengths, key=lambda strength: values[strength]["dev"])
    return result(f"logistic regression on {description} (C={best})", metric, values[best])


def score_reviews(folder):
    tables = read_tables(folder, ".csv")
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True).fit(tables["train"]["text"])
    features = {part: vectorizer.transform(tables[part]["text"]) for part in PARTS}
    labels = {part: tables[part]["label"] for part in PARTS}
    description = "tf-idf of character 1- and 2-grams"
    yield tuned_logistic_regression(description, features, labels, "accuracy", (1, 3, 10, 30, 100))


def click_fields(table):
    columns = zip(table["user"], table["movie"], table["year"], table["genres"])
    return [dict(user=user, movie=movie, year=year, genre=genres.split("|")) for user, movie, year, genres in columns]


def score_clicks(folder):
    tables = read_tables(folder, ".csv")
    vectorizer = DictVectorizer().fit(click_fields(tables["train"]))
    features = {part: vectorizer.transform(click_fields(tables[part])) for part in PARTS}
    labels = {part: tables[part]["label"] for part in PARTS}
    yield tuned_logistic_regression("one-hot features", features, labels, "AUC", (0.1, 0.3, 0.5, 1, 3), tol=1e-6)


def read_trigrams(path):
    lines = ([START, START, *line.split(), END] for line in path.read_text(encoding="utf-8").splitlines())
    return [trigram for words in lines for trigram in zip(words, words[1:], words[2:])]


class KneserNey:
    """An interpolated trigram model with Chen and Goodman's three discounts for each order."""

    def __init__(self, trigrams):
        trigram_counts = Counter(trigrams)
        bigram_counts = Counter()
        for (_, previous, word), count in trigram_counts.items():
            # Lower orders count distinct contexts, but the start of a line only ever has one.
            bigram_counts[previous, word] += count if previous == START else 1
        self.counts = [Counter(bigram[1:] for bigram in bigram_counts), bigram_counts, trigram_counts]
        self.vocabulary = [word for (word,) in self.counts[0]]
        self.discounts = [self.estimate_discounts(counts) for counts in self.counts]
        self.totals, self.discounted = Counter(), Counter()
        for counts, discounts in zip(self.counts, self.discounts):
            for gram, count in counts.items():
                self.totals[gram[:-1]] += count
                self.discounted[gram[:-1]] += discounts[min(count, 3)]

    @staticmethod
    def estimate_discounts(counts):
        """What to take from counts of 0, 1, 2 and more."""
        grams_seen = Counter(counts.values())
        ratio = grams_seen[1] / (grams_seen[1] + 2 * grams_seen[2])
        return [0] + [max(0, n - (n + 1) * ratio * grams_seen[n + 1] / grams_seen[n]) for n in (1, 2, 3)]

    def probability(self, trigram):
        probability = 1 / len(self.vocabulary)
        for order, (counts, discounts) in enumerate(zip(self.counts, self.discounts), 1):
            gram = trigram[-order:]
            if total := self.totals[gram[:-1]]:
                kept = counts[gram] - discounts[min(counts[gram], 3)]
                probability = (kept + self.discounted[gram[:-1]] * probability) / total
        return probability

    def perplexity(self, trigrams):
        return math.exp(-sum(math.log(self.probability(trigram)) for trigram in trigrams) / len(trigrams))


def score_bible(folder):
    trigrams = {part: read_trigrams(folder / f"{part}.txt") for part in PARTS}
    model = KneserNey(trigrams["train"])
    for *context, _ in trigrams["dev"][::500]:
        total = math.fsum(model.probability((*context, word)) for word in model.vocabulary)
        assert math.isclose(total, 1), f"the probabilities after {context} sum to {total}"
    values = {part: model.perplexity(trigrams[part]) for part in HELD_OUT}
    yield result("interpolated modified Kneser-Ney trigram", "perplexity", values)
