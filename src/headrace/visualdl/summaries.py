"""The record that each of TensorBoard's tabs reads."""

import io
import re
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.notices import warn
from headrace.visualdl import arguments, pictures
from headrace.visualdl.events import proto


def _value(tag: Any, **fields: Any) -> Any:
    return proto("summary").Summary.Value(tag=arguments.label("tag", tag), **fields)


def _for_plugin(name: str, content: bytes = b"") -> dict[str, Any]:
    return {"plugin_data": {"plugin_name": name, "content": content}}


def scalar(tag: Any, value: Any) -> Any:
    return _value(tag, simple_value=arguments.number(f"the value of {tag!r}", value))


def histogram(tag: Any, values: Any, buckets: Any) -> Any | None:
    """None if no value is finite. A run that diverges is worth logging, so that is no error."""
    count = arguments.whole("buckets", buckets, least=1, most=1 << 20)
    given = arguments.numbers(f"the values of {tag!r}", values)
    finite = given[np.isfinite(given)].astype(np.float64)
    if finite.size < given.size:
        warn(f"the histogram {tag!r} leaves out values that are NaN or infinite")
    if not finite.size:
        return None
    low, high = finite.min(), finite.max()
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            counts, edges = np.histogram(finite, count) if low < high else ([finite.size], [low, high])
        except (ValueError, IndexError):  # floats cannot divide this range
            counts, edges = [finite.size], [low, high]
        totals = {"num": finite.size, "sum": finite.sum(), "sum_squares": np.square(finite).sum()}
    return _value(tag, histo={"min": low, "max": high, "bucket_limit": edges[1:], "bucket": counts, **totals})


def text(tag: Any, value: Any) -> Any:
    """As a block of code, in which Markdown and HTML mean nothing."""
    given = arguments.text(f"the text of {tag!r}", value)
    # Markdown drops these two characters before it looks for the fence.
    plain = given.replace("\x02", "\\x02").replace("\x03", "\\x03")
    fence = "`" * (max(map(len, re.findall("```*", plain)), default=2) + 1)
    tensor = {"dtype": "DT_STRING", "tensor_shape": {}, "string_val": [f"{fence}\n{plain}\n{fence}".encode()]}
    return _value(tag, tensor=tensor, metadata=_for_plugin("text"))


def image(tag: Any, pixels: pictures.Pixels) -> Any:
    height, width, channels = pixels.shape
    encoded = pictures.as_png(pixels)
    return _value(
        tag, image={"height": height, "width": width, "colorspace": channels, "encoded_image_string": encoded}
    )


def audio(tag: Any, frames: bytes, rate: int, width: int, channels: int) -> Any:
    """From the bytes of a WAV file's frames, in which a sample takes `width` bytes."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, width, rate, 0, "NONE", ""))
        sound.writeframes(frames)
    sizes = {"sample_rate": rate, "num_channels": channels, "length_frames": len(frames) // (width * channels)}
    return _value(tag, audio={"encoded_audio_string": file.getvalue(), "content_type": "audio/wav", **sizes})


def waveform(tag: Any, samples: Any, sample_rate: Any) -> Any:
    """One channel, from -1 to 1."""
    rate = arguments.whole("sample_rate", sample_rate, least=1, most=1 << 24)
    levels = arguments.numbers("audio_array", samples).astype(np.float64)
    if levels.squeeze().ndim > 1 or np.isnan(levels).any():
        raise arguments.misfit("audio_array", "one channel of samples, with no NaN", levels)
    if np.abs(levels).max() > 1:
        warn(f"the audio {tag!r} is clipped to the range from -1 to 1")
    return audio(tag, (levels.clip(-1, 1) * 32767).astype("<i2").tobytes(), rate, width=2, channels=1)


def pr_curve(tag: Any, rows: NDArray[np.float64]) -> Any:
    content = proto("plugin_pr_curve").PrCurvePluginData(num_thresholds=rows.shape[1]).SerializeToString()
    shape = {"dim": [{"size": size} for size in rows.shape]}
    tensor = {"dtype": "DT_FLOAT", "tensor_shape": shape, "float_val": rows.ravel().tolist()}
    return _value(tag, tensor=tensor, metadata=_for_plugin("pr_curves", content))


def hparams(settings: Any) -> Any:
    """The start of a session. With no list of columns on record, TensorBoard shows those of every run."""
    if not isinstance(settings, Mapping):
        raise arguments.misfit("hparams_dict", "a dictionary", settings)
    data = proto("plugin_hparams").HParamsPluginData()
    data.session_start_info.SetInParent()
    for name, given in settings.items():
        value = given.item() if isinstance(given, np.ndarray | np.generic) and given.size == 1 else given
        if value is None:
            continue
        entry = data.session_start_info.hparams[arguments.label("a key of hparams_dict", name)]
        if isinstance(value, bool):
            entry.bool_value = value
        elif isinstance(value, int | float):
            entry.number_value = value
        else:
            entry.string_value = arguments.text(name, str(value))
    metadata = _for_plugin("hparams", data.SerializeToString())
    return _value("_hparams_/session_start_info", tensor={"dtype": "DT_FLOAT", "float_val": [0]}, metadata=metadata)
