"""An encoder and a decoder of attention, with the norms before their layers and one embedding for all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headrace import fluid
from headrace.fluid import ParamAttr, Variable, layers
from headrace.models.encoders import dropped

NEVER = -1e9
"""Added to a score, so that it is not chosen."""


class Memory(NamedTuple):
    """What an attention looks at, in [sentences, heads, places, width of a head]."""

    keys: Variable
    values: Variable


class Encoded(NamedTuple):
    memories: list[Memory]
    """For each layer of the decoder."""
    padding: Variable
    lengths: Variable


@dataclass(frozen=True)
class Transformer:
    pieces: int
    width: int
    heads: int
    depth: int
    dropout: float

    def table(self) -> Variable:
        return fluid.default_main_program().global_block().var("embedding")

    def encode(self, source: Variable) -> Encoded:
        ids, lengths = padded(source)
        padding = layers.unsqueeze((1 - layers.sequence_mask(lengths, dtype="float32")) * NEVER, [1, 2])
        x = self.embed(ids, places(ids))
        for name in (f"encoder{layer}" for layer in range(self.depth)):
            with fluid.name_scope(name):
                normed = _norm(x, f"{name}.self")
                x += self._attend(normed, self._memory(normed, f"{name}.self"), padding, f"{name}.self")
                x += self._feed_forward(x, name)
        x = _norm(x, "encoder")
        return Encoded([self._memory(x, f"decoder{layer}.source") for layer in range(self.depth)], padding, lengths)

    def decode(
        self,
        x: Variable,
        encoded: Encoded,
        future: Variable | None = None,
        past: list[Memory] | None = None,
        beams: int = 0,
    ) -> tuple[Variable, list[Memory]]:
        """Whole sentences, with their `future` masked; or one step of `beams` for each sentence, after its `past`."""
        seen = []
        for layer, source in enumerate(encoded.memories):
            with fluid.name_scope(name := f"decoder{layer}"):
                normed = _norm(x, f"{name}.self")
                own = self._memory(normed, f"{name}.self")
                seen.append(Memory(*(layers.concat(list(both), 2) for both in zip(past[layer], own))) if past else own)
                x += self._attend(normed, seen[-1], future, f"{name}.self")
                normed = _norm(x, f"{name}.source")
                if past:  # a sentence's beams ask as its words would, so its memory is not copied for each
                    normed = layers.reshape(normed, [-1, beams, self.width])
                found = self._attend(normed, source, encoded.padding, f"{name}.source")
                x += layers.reshape(found, [-1, 1, self.width]) if past else found
                x += self._feed_forward(x, name)
        return _norm(x, "decoder"), seen

    def embed(self, ids: Variable, places: Variable) -> Variable:
        table = ParamAttr("embedding", fluid.initializer.Normal(0, self.width**-0.5))
        rates = layers.assign((1e-4 ** np.linspace(0, 1, self.width // 2))[None].astype("float32"))
        angles = layers.matmul(layers.unsqueeze(places, [1]), rates)
        waves = layers.unsqueeze(layers.concat([layers.sin(angles), layers.cos(angles)], 1), [0])
        words = fluid.embedding(ids, [self.pieces, self.width], param_attr=table)
        return dropped(words * self.width**0.5 + waves, self.dropout)

    def _memory(self, x: Variable, name: str) -> Memory:
        return Memory(*(self._in_heads(_dense(x, self.width, f"{name}.{part}")) for part in ("keys", "values")))

    def _attend(self, x: Variable, memory: Memory, mask: Variable | None, name: str) -> Variable:
        queries = self._in_heads(_dense(x, self.width, f"{name}.queries"))
        scores = layers.matmul(queries, memory.keys, transpose_y=True, alpha=(self.width // self.heads) ** -0.5)
        mixed = layers.matmul(layers.softmax(scores if mask is None else scores + mask), memory.values)
        joined = layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, self.width])
        return dropped(_dense(joined, self.width, f"{name}.out"), self.dropout)

    def _in_heads(self, x: Variable) -> Variable:
        return layers.transpose(layers.reshape(x, [0, 0, self.heads, self.width // self.heads]), [0, 2, 1, 3])

    def _feed_forward(self, x: Variable, name: str) -> Variable:
        wide = layers.relu(_dense(_norm(x, f"{name}.wide"), 4 * self.width, f"{name}.wide"))
        return dropped(_dense(wide, self.width, f"{name}.narrow"), self.dropout)


def padded(sentences: Variable) -> tuple[Variable, Variable]:
    ids, lengths = layers.sequence_pad(sentences, layers.zeros([1], "int64"))
    return layers.squeeze(ids, [2]), lengths


def places(ids: Variable) -> Variable:
    return layers.cast(layers.range(0, layers.shape(ids)[1], 1, "int32"), "float32")


def _dense(x: Variable, size: int, name: str) -> Variable:
    return layers.fc(x, size, 2, f"{name}.weight", f"{name}.bias")


def _norm(x: Variable, name: str) -> Variable:
    return layers.layer_norm(x, begin_norm_axis=2, param_attr=f"{name}.norm.scale", bias_attr=f"{name}.norm.bias")
