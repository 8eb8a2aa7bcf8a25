"""What Classifier and Detector share."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from headrace.caffe.io import Transformer
from headrace.caffe.net import Net
from headrace.errors import user_line
from headrace.program.caffe.prototxt import FilePath
from headrace.program.caffe.schema import TEST
from headrace.runtime.scope import Array


class ImageNet(Net):
    """A trained net whose input takes images, by way of its `transformer`."""

    def __init__(
        self,
        model_file: FilePath,
        pretrained_file: FilePath,
        mean: ArrayLike | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, TEST, weights=pretrained_file)
        if not self.inputs or len(self.blobs[self.inputs[0]].shape) != 4:
            hint = "give it the net's deploy.prototxt"
            raise user_line().error(f"{type(self).__name__} needs a net with an input of 4 axes, for images", hint)
        name = self.inputs[0]
        self.transformer = Transformer({name: self.blobs[name].shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        options = {"mean": mean, "input_scale": input_scale, "raw_scale": raw_scale, "channel_swap": channel_swap}
        for option, value in options.items():
            if value is not None:
                getattr(self.transformer, f"set_{option}")(name, value)

    def _scores(self, images: Iterable[Array]) -> Array:
        """The first output, with a row for each image."""
        name = self.inputs[0]
        items = np.array([self.transformer.preprocess(name, image) for image in images])
        return self.forward_all(None, **{name: items})[self.outputs[0]]
