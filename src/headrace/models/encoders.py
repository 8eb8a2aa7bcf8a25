"""Layers over sequences that several models use."""

from typing import Annotated, Literal

from headrace import fluid
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.settings import About

Encoder = Annotated[Literal["bow", "cnn", "gru"], About("a bag of words, a convolution or a bi-GRU")]
Embedding = Annotated[int, About("the size of a token's vector")]
Hidden = Annotated[int, About("the size of the hidden layers")]


def dropped(x: Variable, share: float) -> Variable:
    return layers.dropout(x, share, dropout_implementation="upscale_in_train") if share else x


def embedded(ids: Variable, count: int, size: int, name: str, spread: float = 0.1, is_sparse: bool = True) -> Variable:
    """The sum of the vectors of each row's ids."""
    table = ParamAttr(name, fluid.initializer.Normal(0, spread))
    rows = fluid.embedding(ids, [count, size], is_sparse, param_attr=table)
    return layers.lod_reset(layers.reduce_sum(rows, 1), ids)


def bidirectional_gru(x: Variable, size: int) -> Variable:
    directions = (
        layers.dynamic_gru(layers.fc(x, 3 * size, bias_attr=False), size, is_reverse=way) for way in (False, True)
    )
    return layers.concat(list(directions), 1)


def summarized(words: Variable, encoder: str, size: int) -> Variable:
    """One row for each sequence."""
    if encoder == "bow":
        return layers.sequence_pool(words, "sqrt")
    states = (
        layers.sequence_conv(words, size, 3, act="relu")
        if encoder == "cnn"
        else bidirectional_gru(words, (size + 1) // 2)
    )
    return layers.concat([layers.sequence_pool(states, "max"), layers.sequence_pool(words, "sqrt")], 1)
