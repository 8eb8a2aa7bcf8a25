"""The baseline for cutting Chinese into words and tagging them: a softmax over a window of characters."""

from functools import partial
from itertools import pairwise

import numpy as np
from parts import HELD_OUT, PARTS, result
from scipy.sparse import csr_array
from scipy.special import softmax

NAME_TAGS = ("nr", "ns", "nt")
TEMPLATES = ((-2,), (-1,), (0,), (1,), (2,), (-2, -1), (-1, 0), (0, 1), (1, 2), (-1, 1))
LEARNING_RATES = (0.4, 0.8)
EPOCHS = 4
BATCH = 1024


def read_sentences(path):
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    return [[line.split("\t") for line in block.split("\n")] for block in blocks]


def window_keys(sentences):
    """For each character and template, an integer that names the template and the characters under it."""
    text = "\0\0".join(["", *("".join(word for word, _ in sentence) for sentence in sentences), ""])
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
    positions = np.flatnonzero(codes)
    columns = [
        index << 42 | codes[positions + offsets[0]] << 21 | codes[positions + offsets[-1]]
        for index, offsets in enumerate(TEMPLATES)
    ]
    return np.stack(columns, axis=1)


def character_labels(sentences, tag_numbers):
    """B- of tag n is 2n, and I- is 2n + 1."""
    words = (pair for sentence in sentences for pair in sentence)
    return np.array([2 * tag_numbers[tag] + (index > 0) for word, tag in words for index in range(len(word))])


def indicator_matrix(features, width):
    starts = np.arange(0, features.size + 1, len(TEMPLATES))
    return csr_array((np.ones(features.size, np.float32), features.ravel(), starts), shape=(len(features), width))


def train_epochs(features, labels, shape, rate):
    """Yield the weights after each epoch of Adagrad. scikit-learn needs minutes for an epoch at this size."""
    rng = np.random.default_rng(0)
    weights, squares = np.zeros(shape, np.float32), np.full(shape, 0.01, np.float32)
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            rows, local_features = np.unique(features[batch], return_inverse=True)
            inputs, used_weights = indicator_matrix(local_features, len(rows)), weights[rows]
            errors = softmax(inputs @ used_weights, axis=1)
            errors[np.arange(len(batch)), labels[batch]] -= 1
            gradient = inputs.T @ errors
            squares[rows] = used_squares = squares[rows] + gradient**2
            weights[rows] = used_weights - rate * gradient / np.sqrt(used_squares)
        yield weights


def best_valid_labels(scores):
    """The best labels of a sentence among those in which an I- continues a word of the same tag."""
    totals = scores.reshape(len(scores), -1, 2).copy()
    totals[0, :, 1] = -np.inf
    for previous, current in pairwise(totals):
        by_tag = np.maximum(previous[:, 0], previous[:, 1])
        current[:, 0] += by_tag.max()
        current[:, 1] += by_tag
    labels = [totals[-1].argmax()]
    for previous in totals[-2::-1]:
        tag, is_inside = divmod(labels[-1], 2)
        labels.append(2 * tag + previous[tag].argmax() if is_inside else previous.argmax())
    return labels[::-1]


def words_of(labels, sentence_starts):
    """(start, end, tag) of each word, which takes the tag of its first character."""
    starts = np.union1d(np.flatnonzero(labels % 2 == 0), sentence_starts).tolist()
    return set(zip(starts, [*starts[1:], len(labels)], (labels[starts] // 2).tolist()))


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def score_news(folder):
    sentences = {part: read_sentences(folder / f"{part}.conll") for part in PARTS}
    tags = sorted({tag for part in PARTS for sentence in sentences[part] for _, tag in sentence})
    tag_numbers = {tag: number for number, tag in enumerate(tags)}
    labels = {part: character_labels(sentences[part], tag_numbers) for part in PARTS}
    # Features seen only in held-out parts get a row too, which stays zero.
    keys, numbered = np.unique(np.concatenate([window_keys(sentences[part]) for part in PARTS]), return_inverse=True)
    features = dict(zip(PARTS, np.split(numbered, np.cumsum([len(labels[part]) for part in PARTS]))))

    def evaluate(weights, part, decode):
        scores = indicator_matrix(features[part], len(keys)) @ weights
        starts = np.cumsum([0] + [sum(len(word) for word, _ in sentence) for sentence in sentences[part][:-1]])
        predicted = np.concatenate([decode(sentence_scores) for sentence_scores in np.split(scores, starts[1:])])
        both = words_of(predicted, starts), words_of(labels[part], starts)
        return {
            "F1": f1(*both),
            "segmentation F1": f1(*({word[:2] for word in words} for words in both)),
            "names F1": f1(*({word for word in words if tags[word[2]] in NAME_TAGS} for words in both)),
        }

    best_f1 = -1
    for rate in LEARNING_RATES:
        epochs = train_epochs(features["train"], labels["train"], (len(keys), 2 * len(tags)), rate)
        for epoch, weights in enumerate(epochs, 1):
            if (dev_f1 := evaluate(weights, "dev", best_valid_labels)["F1"]) > best_f1:
                best_f1, best_weights, settings = dev_f1, weights.copy(), f"rate {rate}, {epoch} epochs"
    decoders = {"best valid sequence": best_valid_labels, "each character alone": partial(np.argmax, axis=1)}
    for decoding, decode in decoders.items():
        values = {part: evaluate(best_weights, part, decode) for part in HELD_OUT}
        for metric in values["dev"]:
            description = f"logistic regression on character windows, {decoding} ({settings})"
            yield result(description, metric, {part: values[part][metric] for part in HELD_OUT})
