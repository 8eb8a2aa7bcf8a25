"""Reading a file as a program runs."""

import os

from headrace.errors import user_line
from headrace.files import path_text
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["load"]


def load(out: Variable, file_path: str | os.PathLike[str], load_as_fp16: bool | None = None) -> None:
    """Set `out` from a file of one variable, at each run. If `out` has a shape, the file must fit what it declares.

    Unlike Fluid, where this layer fails to name its output, it works. A program that is read from a file may not hold
    `load`, `save` or their `_combine` forms, since running somebody's model must not touch your files.
    """
    if load_as_fp16:
        raise user_line().error("load: load_as_fp16 is not supported, since headrace does not run float16 yet")
    LayerHelper("load").emit("load", {}, into={"Out": out}, file_path=path_text(file_path))
