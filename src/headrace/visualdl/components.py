"""What a writer hands out in VisualDL 1: an object for each tag, which keeps the mode it was made in."""

import random
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.visualdl import arguments, pictures, projector, summaries
from headrace.visualdl.events import Run


class _Component:
    def __init__(self, run: Run, tag: str) -> None:
        self._run, self._tag = run, arguments.label("tag", tag)

    def set_caption(self, caption: str) -> None:
        """Has no effect: TensorBoard names a chart by its tag."""


class ScalarWriter(_Component):
    def add_record(self, step: int, value: Any) -> None:
        self._run.add(summaries.scalar(self._tag, value), step)


class TextWriter(_Component):
    def add_record(self, step: int, text: str) -> None:
        self._run.add(summaries.text(self._tag, text), step)


class HistogramWriter(_Component):
    def __init__(self, run: Run, tag: str, num_buckets: int) -> None:
        super().__init__(run, tag)
        self._buckets = arguments.whole("num_buckets", num_buckets, least=1)

    def add_record(self, step: int, data: Any) -> None:
        if (summary := summaries.histogram(self._tag, data, self._buckets)) is not None:
            self._run.add(summary, step)


class EmbeddingWriter(_Component):
    def add_embeddings_with_word_dict(self, embeddings: Any, word_dict: dict[Any, int]) -> None:
        projector.add_words(self._run, self._tag, embeddings, word_dict)


class _Sampler(_Component):
    """Keeps a fair few of what each round offers, under the tags `tag/0`, `tag/1` and so on. A round is a step.

    A sample is written at once, for the round may never finish. TensorBoard shows the last one of a tag and step.
    """

    def __init__(self, run: Run, tag: str, num_samples: int, step_cycle: int) -> None:
        super().__init__(run, tag)
        self._places = arguments.whole("num_samples", num_samples, least=1)
        self._cycle = arguments.whole("step_cycle", step_cycle, least=1)
        self._round = self._offered = 0
        self._random = random.Random(0)  # its own, so that logging leaves a seeded script's numbers alone

    def start_sampling(self) -> None:
        self._offered = 0

    def is_sample_taken(self) -> int:
        """Where to put the next sample with `set_sample`, or -1 if it is not wanted."""
        if self._round % self._cycle:
            return -1
        self._offered += 1
        place = self._offered - 1 if self._offered <= self._places else self._random.randrange(self._offered)
        return place if place < self._places else -1

    def finish_sampling(self) -> None:
        self._round += 1
        self._offered = 0

    def _tag_at(self, index: int) -> str:
        return f"{self._tag}/{arguments.whole('index', index, 0, self._places - 1)}"


class ImageWriter(_Sampler):
    def set_sample(self, index: int, image_shape: Any, image_data: Any) -> None:
        self._run.add(summaries.image(self._tag_at(index), pictures.from_sample(image_shape, image_data)), self._round)

    def add_sample(self, image_shape: Any, image_data: Any) -> None:
        if (index := self.is_sample_taken()) >= 0:
            self.set_sample(index, image_shape, image_data)


class AudioWriter(_Sampler):
    def set_sample(self, index: int, audio_params: Any, audio_data: Any) -> None:
        """`audio_params` are the frames in a second, the bytes in a sample, and the channels. The data are bytes."""
        if (params := arguments.numbers("audio_params", audio_params)).shape != (3,):
            raise arguments.misfit("audio_params", "a sample rate, a sample width and a number of channels", params)
        rate = arguments.whole("the sample rate", params[0], 1, 1 << 24)
        width = arguments.whole("the sample width", params[1], 1, 4)
        channels = arguments.whole("the number of channels", params[2], 1, 32)
        given = np.frombuffer(audio_data, np.uint8) if isinstance(audio_data, bytes) else audio_data
        data = arguments.numbers("audio_data", given)
        if not np.isin(data, np.arange(256)).all():
            raise arguments.misfit("audio_data", "bytes, from 0 to 255", data)
        if data.size % (width * channels):
            raise user_line().error(f"audio_data has {data.size} bytes, and a frame takes {width * channels}")
        frames = data.astype(np.uint8).tobytes()
        self._run.add(summaries.audio(self._tag_at(index), frames, rate, width, channels), self._round)

    def add_sample(self, audio_params: Any, audio_data: Any) -> None:
        if (index := self.is_sample_taken()) >= 0:
            self.set_sample(index, audio_params, audio_data)
