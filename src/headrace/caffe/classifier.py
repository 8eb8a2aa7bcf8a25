"""`caffe.Classifier`."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from headrace.caffe.image_net import ImageNet
from headrace.caffe.io import images
from headrace.errors import user_line
from headrace.program.caffe.prototxt import FilePath
from headrace.runtime.scope import Array


class Classifier(ImageNet):
    """Classifies whole images. They are resized to `image_dims`, and then cropped to the size of the net's input."""

    def __init__(
        self,
        model_file: FilePath,
        pretrained_file: FilePath,
        image_dims: images.Size | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims = np.array(self.blobs[self.inputs[0]].shape[2:])
        self.image_dims = image_dims if image_dims is not None and len(image_dims) else self.crop_dims

    def predict(self, inputs: Iterable[ArrayLike], oversample: bool = True) -> Array:
        """A row of scores for each image: the mean over ten crops or, without `oversample`, those of its centre."""
        resized = [images.resize_image(image, self.image_dims) for image in inputs]
        if not resized:
            raise user_line().error("predict got no images")
        if not oversample:
            return self._scores(images.central_crop(image, self.crop_dims) for image in resized)
        scores = self._scores(crop for image in resized for crop in images.oversample([image], self.crop_dims))
        return np.asarray(scores.reshape(len(resized), 10, -1).mean(axis=1))
