"""Two small annotated images, which the samples of this package share."""

from headrace.ops.samples import exactly, ragged

IMAGES = exactly([[48, 64, 2], [40, 56, 1.25]])
"""Height, width and scale."""

ANCHORS = exactly(
    [[x - half, y - 8, x + half - 1, y + 7] for y in range(8, 48, 16) for x in range(8, 64, 16) for half in (8, 14)]
)

OBJECTS = ragged([3, 2], exactly([[1, 1, 8, 7], [8, 7, 22, 16], [20, 2, 30, 9], [12, 13, 25, 26], [30, 3, 33, 6]]))
"""In the pixels of the images before they were scaled."""

CLASSES = ragged([3, 2], exactly([[1], [2], [1], [2], [1]], "int32"))
CROWDS = ragged([3, 2], exactly([[0], [0], [1], [0], [0]], "int32"))

REGIONS = ragged(
    [6, 4],
    exactly(
        [
            *([3, 2, 17, 15], [14, 12, 40, 33], [30, 30, 60, 44], [40, 4, 58, 19], [0, 20, 9, 40], [17, 15, 44, 31]),
            *([1, 1, 9, 9], [14, 17, 33, 30], [20, 20, 50, 38], [36, 3, 42, 8]),
        ]
    ),
)
