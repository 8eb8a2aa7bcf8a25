"""What differs between OpenCL C, CUDA C and plain C."""

from dataclasses import dataclass

from headrace.kernels.expressions import BOOL, DType


def type_name(dtype: DType) -> str:
    """Each prelude defines these, from `i8` to `f64`."""
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


@dataclass(frozen=True)
class Dialect:
    """Its strings are templates. A kernel's parameters are `failed`, and then its arguments."""

    prelude: str
    """Stands once before any number of kernels. It defines the types, INFINITY, NAN, and maths for both floats."""
    header: str
    """With `name`, `items` and `parameters`."""
    buffer_parameter: str
    size_parameter: str
    """These two have `name`, `type`, and the argument's `number`. A dialect may leave them empty and use the next."""
    buffer: str
    size: str
    """Declare `name` inside the kernel, where a parameter has not."""
    address: str
    """Of the buffer `name`. Only differences within the arena mean anything."""
    index: str
    """The type of indices and sizes."""
    task: str
    item: str
    scratch: str
    barrier: str
    fail: str
    bitcast: str
    to_integer: str
    """From a float. The result must be some integer even for NaN."""
    load_half: str = ""
    store_half: str = ""
    """These two have `lanes`, which is empty for one."""
    vector_lanes: tuple[int, ...] = ()
    """The sizes in which floats make vectors, with OpenCL's syntax."""
