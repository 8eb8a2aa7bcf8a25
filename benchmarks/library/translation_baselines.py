"""Baselines for translating messages and for finding a message's translation."""

from itertools import product

import numpy as np
import sacrebleu
from parts import HELD_OUT, read_tables, result
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

TERMS = {
    "words": dict(token_pattern=r"\w+|[^\w\s]"),
    "character trigrams": dict(analyzer="char_wb", ngram_range=(3, 3)),
}
TOKENIZER = Tokenizer13a()  # BLEU's own, so the output needs no detokenizing


def translation_memory(train, terms):
    vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **TERMS[terms])
    memory = vectorizer.fit_transform(train["source"]).T.tocsr()
    return lambda source: train["target"][(vectorizer.transform([source]) @ memory).toarray().argmax()]


def number_words(texts):
    """The vocabulary, whose word 0 is the empty word, and each text as numbers."""
    numbers = {"": 0}
    sentences = [[numbers.setdefault(word, len(numbers)) for word in TOKENIZER(text).split()] for text in texts]
    return list(numbers), sentences


def ibm_model_1(sources, targets, shape, rounds=10):
    """The sparse matrix of P(target word | source word), by expectation maximization."""
    candidates = [np.add.outer(target, np.array([0, *source]) * shape[1]) for source, target in zip(sources, targets)]
    pairs, pair_of_link = np.unique(np.concatenate(candidates, axis=None), return_inverse=True)
    choices = [len(row) for sentence in candidates for row in sentence]
    token_of_link = np.repeat(np.arange(len(choices)), choices)
    source_words, target_words = np.divmod(pairs, shape[1])
    probabilities = np.ones(len(pairs))
    for _ in range(rounds):
        links = probabilities[pair_of_link]
        counts = np.bincount(pair_of_link, links / np.bincount(token_of_link, links)[token_of_link])
        probabilities = counts / np.bincount(source_words, counts)[source_words]
    return csr_array((probabilities, (source_words, target_words)), shape=shape)


def word_by_word(dictionary):
    return lambda source: " ".join(dictionary.get(word, word) for word in TOKENIZER(source).split())


def dictionary_translators(train):
    (english, sources), (french, targets) = number_words(train["source"]), number_words(train["target"])
    forward = ibm_model_1(sources, targets, (len(english), len(french)))
    backward = ibm_model_1(targets, sources, (len(french), len(english)))
    return {
        name: word_by_word({word: french[best] for word, best in zip(english, table.argmax(axis=1))})
        for name, table in {"one direction": forward, "both directions": forward * backward.T}.items()
    }


def bm25_recalls(table, terms, saturation, length_weight):
    documents = list(dict.fromkeys(table["target"]))
    vectorizer = CountVectorizer(strip_accents="unicode", dtype=float, **TERMS[terms])
    counts = vectorizer.fit_transform(documents).tocoo()
    lengths, holders = np.bincount(counts.row, counts.data), np.bincount(counts.col)
    rarity = np.log1p((len(documents) - holders + 0.5) / (holders + 0.5))
    damping = saturation * (1 - length_weight + length_weight * lengths / lengths.mean())
    counts.data = rarity[counts.col] * counts.data * (saturation + 1) / (counts.data + damping[counts.row])
    scores = (vectorizer.transform(table["source"]) @ counts.T).toarray()
    wanted = np.array([documents.index(target) for target in table["target"]])
    is_wanted = np.argsort(-scores, axis=1, kind="stable") == wanted[:, None]
    return {depth: is_wanted[:, :depth].any(axis=1).mean() for depth in (1, 10)}


def score_messages(folder):
    tables = read_tables(folder, ".tsv")

    def bleu(translate, part):
        translations = list(map(translate, tables[part]["source"]))
        return sacrebleu.corpus_bleu(translations, [tables[part]["target"]], force=True).score  # only mutes a warning

    methods = {
        "translation memory by tf-idf": {terms: translation_memory(tables["train"], terms) for terms in TERMS},
        "word by word with IBM Model 1": dictionary_translators(tables["train"]),
    }
    for method, translators in methods.items():
        dev, best = max((bleu(translate, "dev"), name) for name, translate in translators.items())
        yield result(f"{method} ({best})", "BLEU", {"dev": dev, "test": bleu(translators[best], "test")})

    grid = product(TERMS, (0.1, 0.3, 0.6, 1.2, 2.0), (0.5, 0.75, 1.0))
    best = max(grid, key=lambda settings: bm25_recalls(tables["dev"], *settings)[1])
    recalls = {part: bm25_recalls(tables[part], *best) for part in HELD_OUT}
    for depth in (1, 10):
        values = {part: recalls[part][depth] for part in HELD_OUT}
        yield result("BM25 on {} (k1={}, b={})".format(*best), f"recall@{depth}", values)
