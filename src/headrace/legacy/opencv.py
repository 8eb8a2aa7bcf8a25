"""Giving an OpenCV that has lost its Caffe importer ours, which is imported only when it is called."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from headrace.legacy.removed_names import restore

_registered: dict[str, type] = {}
"""The layers of the script's own, which OpenCV does not give back."""


def restore_caffe_importer(cv2: ModuleType) -> None:
    # The package imports its binary under its own name, and later copies from that. Only the package is amended.
    if hasattr(sys, "OpenCV_LOADER") or not hasattr(cv2, "dnn") or hasattr(cv2.dnn, "readNetFromCaffe"):
        return
    restore({"readNetFromCaffe": readNetFromCaffe}, cv2.dnn)
    cv2.dnn.readNet = _reading_caffe_too(cv2.dnn.readNet)
    if hasattr(cv2, "dnn_registerLayer"):
        vars(cv2)["dnn_registerLayer"] = _followed_by(cv2.dnn_registerLayer, _register)
        vars(cv2)["dnn_unregisterLayer"] = _followed_by(cv2.dnn_unregisterLayer, _unregister)


def readNetFromCaffe(*args: Any, **options: Any) -> Any:
    """See `headrace.caffe.readNetFromCaffe`."""
    from headrace.caffe import dnn

    return dnn.readNetFromCaffe(*args, custom_layers=_registered, **options)


def _reading_caffe_too(read_net: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(read_net)
    def readNet(*args: Any, **options: Any) -> Any:
        sources = _caffe_buffers(args, options) or _caffe_files(args, options)
        return read_net(*args, **options) if sources is None else readNetFromCaffe(*sources)

    return readNet


def _caffe_buffers(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, Any] | None:
    given = dict(zip(("framework", "bufferModel", "bufferConfig"), args)) | options
    is_ours = "bufferModel" in given and not _is_path(given["bufferModel"]) and _is_caffe(given.get("framework"))
    return (given.get("bufferConfig"), given["bufferModel"]) if is_ours else None


def _caffe_files(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, Any] | None:
    """The definition and the weights, which may come in either order."""
    given = dict(zip(("model", "config", "framework"), args)) | options
    model, config = (os.fspath(given[name]) if _is_path(given.get(name)) else "" for name in ("model", "config"))
    if model.endswith(".prototxt") or config.endswith(".caffemodel"):
        return model, config
    is_ours = model.endswith(".caffemodel") or config.endswith(".prototxt") or _is_caffe(given.get("framework"))
    return (config, model) if is_ours else None


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_caffe(framework: Any) -> bool:
    return isinstance(framework, str) and framework.lower() == "caffe"


def _followed_by(theirs: Callable[..., Any], ours: Callable[..., None]) -> Callable[..., None]:
    @wraps(theirs)
    def both(*args: Any, **options: Any) -> None:
        theirs(*args, **options)
        ours(*args, *options.values())

    return both


def _register(name: str, layer: type) -> None:
    _registered[name] = layer


def _unregister(name: str) -> None:
    _registered.pop(name, None)
