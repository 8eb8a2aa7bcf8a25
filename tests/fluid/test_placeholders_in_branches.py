"""Mask R-CNN gives masks if it found boxes, and otherwise the single number that stands for no boxes."""

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers

BOX = np.float32([[[0, 0, 1, 1]]])


def masks_or_boxes(least_size):
    scores = fluid.data("scores", [None, 1, 1])
    found = layers.multiclass_nms(fluid.data("boxes", [None, 1, 4]), scores, 0.5, 9, 9, background_label=-1)
    result = layers.create_global_var([1], 0.0, "float32")

    def pass_on():
        layers.assign(found, result)

    def make_masks():
        layers.assign(layers.reshape(found, [-1, 1, 2, 3]), result)

    layers.cond(layers.reduce_prod(layers.shape(found)) < least_size, pass_on, make_masks)
    return result


def run(executor, result, score):
    feed = {"boxes": BOX, "scores": np.float32([[[score]]])}
    return np.array(executor.run(feed=feed, fetch_list=[result], return_numpy=False)[0])


def test_what_turns_out_to_be_one_number_holds_the_place_of_any_rank(executor):
    result = masks_or_boxes(least_size=6)
    assert run(executor, result, 0.75).tolist() == [[[[0, 0.75, 0], [0, 1, 1]]]]
    assert run(executor, result, 0.25).item() == -1


def test_more_numbers_do_not(executor):
    with pytest.raises(ProgramError, match="conditional_block"):
        run(executor, masks_or_boxes(least_size=7), 0.75)
