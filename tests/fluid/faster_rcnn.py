"""A tiny Faster R-CNN, and images of coloured rectangles for it. Run under Fluid 1.8.5, it records its losses:

    /path/to/python-with-paddle tests/fluid/faster_rcnn.py

This file must stay valid Python 3.7.
"""

import json
import zlib
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recorded") / "faster_rcnn.json"
CLASSES, STEPS = 3, 12


def losses_of(fluid, use_random):
    """For the anchors' scores and deltas, and then for the regions'."""
    layers = fluid.layers
    image, info = fluid.data("image", [-1, 3, -1, -1]), fluid.data("info", [-1, 3])
    boxes = fluid.data("boxes", [-1, 4], lod_level=1)
    classes, crowds = (fluid.data(name, [-1, 1], "int32", lod_level=1) for name in ("classes", "crowds"))
    features = layers.conv2d(image, 16, 4, stride=4, act="tanh")
    logits, deltas = layers.conv2d(features, 2, 1), layers.conv2d(features, 8, 1)
    anchors = layers.anchor_generator(features, [10, 16], [1], [1.0] * 4, [4, 4])

    rows = [layers.reshape(layers.transpose(each, [0, 2, 3, 1]), [0, -1, n]) for each, n in ((deltas, 4), (logits, 1))]
    tables = [layers.reshape(each, [-1, 4]) for each in anchors]
    scored, moved, is_object, moves, weights = layers.rpn_target_assign(
        *rows, *tables, boxes, crowds, info, rpn_batch_size_per_im=32, use_random=use_random
    )
    is_object = layers.cast(is_object, "float32")
    is_object.stop_gradient = True

    proposals, _ = layers.generate_proposals(layers.sigmoid(logits), deltas, info, *anchors, 60, 20, 0.7)
    regions, labels, *targets = layers.generate_proposal_labels(
        proposals, classes, crowds, boxes, info, 12, 0.5, 0.5, class_nums=CLASSES, use_random=use_random
    )
    labels = layers.cast(labels, "int64")
    labels.stop_gradient = True
    pooled = layers.roi_align(features, regions, 2, 2, 0.25)
    losses = [
        layers.sigmoid_cross_entropy_with_logits(scored, is_object),
        layers.smooth_l1(moved, moves, weights, weights, sigma=3.0),
        layers.softmax_with_cross_entropy(layers.fc(pooled, CLASSES), labels),
        layers.smooth_l1(layers.fc(pooled, 4 * CLASSES), *targets),
    ]
    return [layers.mean(each) for each in losses]


def batch(fluid, step):
    """Steps take turns between two batches, which differ in the number and the size of their images."""
    random = np.random.RandomState(step % 2)
    counts, height, width = ([2, 1], 32, 48) if step % 2 else ([2], 40, 28)
    images = random.uniform(-0.3, 0.3, (len(counts), 3, height, width)).astype("float32")
    corners = random.randint(0, 12, (sum(counts), 2))
    boxes = np.hstack([corners, corners + random.randint(8, 16, corners.shape)])
    classes = np.arange(len(boxes), dtype="int32").reshape(-1, 1) % 2 + 1
    for owner, (left, top, right, bottom), [kind] in zip(np.repeat(range(len(counts)), counts), boxes, classes):
        images[owner, kind, top : bottom + 1, left : right + 1] += 1
    annotations = {"boxes": boxes.astype("float32") / 2, "classes": classes, "crowds": classes * 0}
    feed = {name: fluid.create_lod_tensor(rows, [counts], fluid.CPUPlace()) for name, rows in annotations.items()}
    return {"image": images, "info": np.array([[height, width, 2]] * len(counts), "float32"), **feed}


def training(fluid, use_random):
    """Yields the losses of each step."""
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    main.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        losses = losses_of(fluid, use_random)
        fluid.optimizer.SGD(0.05).minimize(fluid.layers.sum(losses))
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(startup, scope=scope)
    for parameter in main.all_parameters():
        weights = np.random.RandomState(zlib.crc32(parameter.name.encode())).uniform(-0.1, 0.1, parameter.shape)
        scope.var(parameter.name).get_tensor().set(weights.astype("float32"), fluid.CPUPlace())
    for step in range(STEPS):
        yield [each.item() for each in executor.run(main, batch(fluid, step), losses, scope=scope)]


if __name__ == "__main__":
    from paddle import fluid

    RECORDING.write_text(json.dumps(list(training(fluid, use_random=False))) + "\n")
