"""The image functions of `scipy.misc`. All of them stretch an array that is not bytes over the range of a byte."""

from typing import Any

import numpy as np

from headrace.extras import library

_FILTERS = {"nearest": "NEAREST", "lanczos": "LANCZOS", "bilinear": "BILINEAR", "bicubic": "BICUBIC"}
_FILTERS["cubic"] = _FILTERS["bicubic"]
_COLOUR_MODES = {3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}  # By number of channels. The first is the default.


def _pillow() -> Any:
    return library("PIL.Image")  # Not at the top: `scipy.ndimage` loads this file, and does not need Pillow.


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: Any = 255, low: Any = 0) -> Any:
    """Bytes, with `cmin` mapped to `low` and `cmax` to `high`. An array of bytes is returned as it is."""
    data = np.asarray(data)
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError(f"bytescale needs 0 <= low <= high <= 255, got low={low} and high={high}")
    shifted, span = _from_least(data, cmin, cmax)
    stretched = shifted * (float(high - low) / span) + float(low)
    return (stretched.clip(float(low), float(high)) + 0.5).astype(np.uint8)


def _from_least(data: Any, cmin: Any, cmax: Any) -> tuple[Any, float]:
    """`data - cmin`, and the width of the range. Python's floats keep float32 data in float32, as NumPy 1 did."""
    data = data if data.dtype.kind == "f" else data.astype(float)
    least, most = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
    if most < least:
        raise ValueError(f"cmax ({most}) is below cmin ({least})")
    span = most - least if type(most) is type(least) else float(most) - float(least)
    return data - float(least), float(span) or 1.0


def toimage(
    arr: Any,
    high: Any = 255,
    low: Any = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Any:
    """A Pillow image. The channels are on the first axis of length 3, or else of length 4, unless it is named."""
    data = np.asarray(arr)
    if data.dtype.kind == "c":
        raise ValueError("an image cannot hold complex numbers")
    if data.ndim != 2:
        data, mode = _channels_last(data, channel_axis, mode)
        return _image(mode, bytescale(data, cmin, cmax, high, low))
    if mode == "F":
        return _image("F", data.astype(np.float32))
    if mode == "I":
        shifted, span = _from_least(data, cmin, cmax)
        return _image("I", (shifted * float(high - low) / span + float(low)).astype(np.int32))
    if mode not in (None, "L", "P"):
        raise ValueError(f"mode must be 'L', 'P', 'I' or 'F' for an array of two axes, got {mode!r}")
    image = _image("L", bytescale(data, cmin, cmax, high, low))
    if pal is not None or mode == "P":
        image.putpalette(np.asarray(np.arange(256).repeat(3) if pal is None else pal).astype(np.uint8).tobytes())
    return image


def _channels_last(data: Any, axis: int | None, mode: str | None) -> tuple[Any, str]:
    if axis is None:
        axis = next((data.shape.index(count) for count in _COLOUR_MODES if count in data.shape), 0)
    if data.ndim != 3 or data.shape[axis] not in _COLOUR_MODES:
        raise ValueError(f"an image has two axes, or three with 3 or 4 channels, got shape {data.shape}")
    modes = _COLOUR_MODES[data.shape[axis]]
    if mode is not None and mode not in modes:
        raise ValueError(f"mode must be one of {modes} for {data.shape[axis]} channels, got {mode!r}")
    return np.moveaxis(data, axis, 2), mode or modes[0]


def _image(mode: str, pixels: Any) -> Any:
    return _pillow().frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def fromimage(im: Any, flatten: bool = False, mode: str | None = None) -> Any:
    """The pixels of a Pillow image: colours for a palette's indices, and with `flatten` grey levels in float32."""
    if not isinstance(im, _pillow().Image):
        raise TypeError(f"fromimage needs a Pillow image, got {type(im).__name__}")
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Any:
    with _pillow().open(name) as image:
        return fromimage(image, flatten, mode)


def ndimage_imread(fname: Any, flatten: bool = False, mode: str | None = None) -> Any:
    return imread(fname, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """An integer `size` is a percentage, a float is a factor, and a sequence starts with the height and width."""
    image = toimage(arr, mode=mode)
    if isinstance(size, int | np.signedinteger):
        size = size / 100
    if isinstance(size, float | np.floating):
        size = image.height * float(size), image.width * float(size)
    return fromimage(_resized(image, (int(size[1]), int(size[0])), _filter(interp)))


def _resized(image: Any, size: tuple[int, int], kind: Any) -> Any:
    """Width first, with alpha multiplied in throughout. Pillow now chooses the order, and each pass rounds."""
    if image.mode == "RGBA" and size != image.size:
        return _resized(image.convert("RGBa"), size, kind).convert("RGBA")
    return image.resize((size[0], image.height), kind).resize(size, kind)


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    return fromimage(toimage(arr).rotate(angle, _filter(interp)))


def _filter(interp: str) -> Any:
    if interp not in _FILTERS:
        raise ValueError(f"interp must be one of {', '.join(_FILTERS)}, got {interp!r}")
    return getattr(_pillow(), _FILTERS[interp])
