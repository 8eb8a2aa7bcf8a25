"""Decoding a Transformer inside its Program, so that the saved model translates by itself."""

import numpy as np

from headrace.fluid import Variable, layers
from headrace.models.language.transformer import NEVER, Encoded, Memory, Transformer

START, END = 1, 2

_LENGTH_PENALTY = 1.0


def beam_search(net: Transformer, encoded: Encoded, beams: int) -> tuple[Variable, Variable]:
    """Pieces in [sentences, beams, steps], filled up with END, and their log probabilities for each piece.

    A translation is cut off at twice its source's length and ten more.
    """
    limits = layers.unsqueeze(layers.cast(encoded.lengths, "float32") * 2 + 10, [1])
    zeros = layers.expand(limits * 0, [1, beams])
    first_rows = layers.cumsum(limits * 0 + beams, 0, exclusive=True)
    only_end = layers.assign(np.where(np.arange(net.pieces) == END, 0, NEVER).astype("float32"))

    def advance(step: Variable, scores: Variable, ended: Variable, sizes: Variable, *rest: Variable) -> list[Variable]:
        last, written, *flat = rest
        past = [Memory(*pair) for pair in zip(flat[::2], flat[1::2])]
        x, seen = net.decode(net.embed(last, step), encoded, past=past, beams=beams)
        logits = layers.matmul(layers.reshape(x, [-1, beams, net.width]), net.table(), transpose_y=True)
        must_end = layers.unsqueeze(layers.elementwise_max(ended, layers.cast(zeros + step >= limits, "float32")), [2])
        totals = layers.unsqueeze(scores, [2]) + layers.log_softmax(logits) * (1 - must_end) + must_end * only_end
        scores, choices = layers.topk(layers.reshape(totals, [-1, beams * net.pieces]), beams)
        parents = layers.reshape(choices // net.pieces + layers.cast(first_rows, "int64"), [-1])
        last = layers.reshape(choices % net.pieces, [-1, 1])
        sizes = layers.reshape(layers.gather(layers.reshape(sizes + 1 - ended, [-1]), parents), [-1, beams])
        ended = layers.reshape(layers.cast(last == END, "float32"), [-1, beams])
        written = layers.concat([layers.gather(written, parents), last], 1)
        flat = [layers.gather(each, parents) for memory in seen for each in memory]
        return [step + 1, scores, ended, sizes, last, written, *flat]

    def empty(shape: list[int], dtype: str, value: int = 0) -> Variable:
        return layers.fill_constant_batch_size_like(layers.reshape(zeros, [-1, 1]), [-1, *shape], dtype, value)

    one_beam = zeros + layers.assign(np.array([0] + [NEVER] * (beams - 1), "float32"))
    caches = [empty([net.heads, 0, net.width // net.heads], "float32") for _ in range(2 * net.depth)]
    state = [
        layers.zeros([1], "float32"),
        one_beam,
        zeros * 1,
        zeros * 1,
        empty([1], "int64", START),
        empty([0], "int64"),
    ]
    _, scores, _, sizes, _, written, *_ = layers.while_loop(
        lambda step, scores, ended, *rest: layers.reduce_min(ended) < 1, advance, [*state, *caches], is_test=True
    )
    return layers.reshape(written, [layers.shape(zeros)[0], beams, -1]), scores / sizes**_LENGTH_PENALTY
