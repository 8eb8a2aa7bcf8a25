"""Prints what the image functions of scipy.misc give. images.txt is its output on SciPy 1.2.3 and Pillow 6.2.2."""

import io
import sys
import zlib

import numpy as np
import scipy.ndimage
from PIL import Image
from scipy import misc


def show(label, function, *args, **options):
    try:
        result = function(*args, **options)
    except (TypeError, ValueError) as error:
        fields = [type(error).__name__]
    else:
        pixels = np.array(result)
        size = "x".join(str(int(length)) for length in pixels.shape)
        fields = [getattr(result, "mode", "array"), pixels.dtype, size, zlib.crc32(pixels.tobytes()) & 0xFFFFFFFF]
    sys.stdout.write(label + " " + " ".join(map(str, fields)) + "\n")


def saved_and_read(pixels, **options):
    file = io.BytesIO()
    misc.imsave(file, pixels, "png")
    return misc.imread(io.BytesIO(file.getvalue()), **options)


def png(image, **options):
    file = io.BytesIO()
    image.save(file, "png", **options)
    return io.BytesIO(file.getvalue())


generator = np.random.RandomState(0)
colour = generator.randint(20, 200, (13, 10, 3)).astype("uint8")
grey = generator.randn(13, 10)
large = (generator.randn(700, 700) * 37).astype("float32")  # Enough values to show a change in rounding.
arrays = [
    ("colour", colour),
    ("grey", grey),
    ("grey-bytes", colour[..., 0]),
    ("large", large),
    ("integers", colour.astype("int64") * 3),
    ("constant", np.full((5, 6), 7.0)),
    ("channels-first", generator.rand(3, 6, 5).astype("float32")),
    ("three-rows", generator.rand(3, 6, 3)),
    ("alpha", generator.rand(6, 5, 4)),
    ("one-channel", generator.rand(6, 5, 1)),
]
for name, pixels in arrays:
    show(name + " bytescale", misc.bytescale, pixels)
    show(name + " bytescale range", misc.bytescale, pixels, -0.3, 90.7, 200, 10)
    show(name + " bytescale cmin", misc.bytescale, pixels, cmin=-0.1)
    show(name + " toimage", misc.toimage, pixels, cmin=0, cmax=1)
    show(name + " imsave", saved_and_read, pixels)
    show(name + " imresize", misc.imresize, pixels, (7, 17))
    show(name + " imrotate", misc.imrotate, pixels, 30)
for interp in "nearest", "lanczos", "bilinear", "bicubic", "cubic":
    show("imresize " + interp, misc.imresize, colour, [20, 7, 3], interp)
    show("imresize alpha " + interp, misc.imresize, dict(arrays)["alpha"], (2, 9), interp)
show("imresize alpha unchanged", misc.imresize, dict(arrays)["alpha"], 100)
for size in 55, np.int32(150), 0.7, np.float32(1.5):
    show("imresize " + str(size), misc.imresize, colour, size)
for mode in "F", "I", "L", "P", "RGB":
    show("toimage " + mode, misc.toimage, grey, mode=mode)
    show("imresize " + mode, misc.imresize, grey, (6, 6), "nearest", mode)
for mode in "YCbCr", "RGBA", "F":
    show("toimage colour " + mode, misc.toimage, colour, mode=mode)
show("toimage channel_axis", misc.toimage, generator.rand(3, 4, 5), channel_axis=1)
show("toimage complex", misc.toimage, grey * 1j)
show("bytescale high", misc.bytescale, grey, high=256)
show("bytescale reversed", misc.bytescale, grey, cmin=1, cmax=0)
indexed = misc.toimage(colour[..., 0], pal=generator.randint(0, 256, (256, 3)))
show("imread palette", misc.imread, png(indexed))
show("imread indices", misc.imread, png(indexed), mode="P")
show("imread transparent", misc.imread, png(indexed, transparency=int(colour[0, 0, 0])))
show("imread bits", misc.imread, png(Image.frombytes("1", (8, 2), b"az")))
show("imread flatten", saved_and_read, colour, flatten=True)
show("imread RGB", saved_and_read, grey, mode="RGB")
show("ndimage", scipy.ndimage.imread, fname=png(indexed), flatten=True)
show("fromimage array", misc.fromimage, colour)
show("special", np.round, [misc.comb(5, 2), misc.factorial(4), misc.logsumexp([1, 2])], 6)
