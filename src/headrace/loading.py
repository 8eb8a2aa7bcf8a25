"""`headrace.load`."""

from headrace.conversion.sources import find_source, read
from headrace.execution.devices import Choice, usual_device
from headrace.files import PathName, as_path
from headrace.inference import Model
from headrace.inference.engines import Engine
from headrace.notices import warn


def load(
    path: PathName,
    weights: PathName | None = None,
    *,
    threads: int | None = None,
    engine: str | Engine | None = None,
    device: str | None = None,
    half: bool = False,
    tf32: bool = False,
) -> Model:
    """A Fluid, Caffe or ONNX model, ready to call. `path` is its folder or file, and may be a URL.

    `weights` is the file of a Caffe net's weights or of a Fluid model's combined parameters, if it must be named.
    `device` is one that `headrace devices` lists, or "auto". `half` and `tf32` let a GPU round more, to go faster.
    """
    is_usual = device is None and not half and not tf32
    chosen = None if is_usual else Choice.named(str(usual_device()) if device is None else device, half, tf32)
    trained = read(find_source([as_path(each) for each in (path, weights) if each is not None]))
    for note in trained.notes:
        warn(note)
    return Model(trained, threads, engine, chosen)
