"""The older ways to declare what a program is fed."""

from collections.abc import Iterable, Sequence

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.feeding.queues import BatchQueue
from headrace.fluid.feeding.readers import ReaderVariable, create_reader, decorated_reader
from headrace.fluid.framework import DTypeSpec, Program, Variable, default_main_program, default_startup_program
from headrace.fluid.framework.variable import declared_shape
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.places import Place
from headrace.program.desc import VarType

__all__ = ["create_py_reader_by_data", "data", "double_buffer", "py_reader", "read_file"]


def data(
    name: str,
    shape: Iterable[int | None],
    append_batch_size: bool = True,
    dtype: DTypeSpec = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """An input whose feeds are not checked. A batch axis goes in front, unless `shape` has a size that varies."""
    sizes = declared_shape(shape, name)
    if append_batch_size and all(size >= 0 for size in sizes):
        sizes = (-1, *sizes)
    return LayerHelper("data", name=name).create_global_variable(
        name=name, shape=sizes, dtype=dtype, type=type, lod_level=lod_level, stop_gradient=stop_gradient, is_data=True
    )


def py_reader(
    capacity: int,
    shapes: Sequence[Iterable[int | None]],
    dtypes: Sequence[DTypeSpec],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> ReaderVariable:
    """A queue of up to `capacity` batches, which a thread fills. `read_file` gives the variables that they go to.

    Unlike Fluid, an error in the generator is itself raised by `Executor.run`, so that its cause is not lost. Running
    the program while the reader is not started is an error, where Fluid waits for ever.
    """
    levels = [0] * len(shapes) if lod_levels is None else lod_levels
    if not len(shapes) == len(dtypes) == len(levels):
        raise user_line().error(
            f"py_reader got {len(shapes)} shapes, {len(dtypes)} dtypes and {len(levels)} lod_levels"
        )
    apart = Program().global_block()
    fields = [
        Variable(apart, name=f"field {number}", shape=shape, dtype=dtype, lod_level=level)
        for number, (shape, dtype, level) in enumerate(zip(shapes, dtypes, levels))
    ]
    return create_py_reader_by_data(capacity, fields, name, use_double_buffer)


def create_py_reader_by_data(
    capacity: int, feed_list: Sequence[Variable], name: str | None = None, use_double_buffer: bool = True
) -> ReaderVariable:
    """A `py_reader` whose fields are declared like those variables."""
    queue = BatchQueue(feed_list, capacity)
    keys = {"queue": "lod_tensor_blocking_queue", "reader": "create_py_reader", "double_buffer": "double_buffer"}
    queue_name, reader_name, buffer_name = (
        unique_name.generate(key) if name is None else f"{name}_{suffix}" for suffix, key in keys.items()
    )
    create_reader(default_startup_program().current_block(), reader_name, queue, queue_name)
    reader = ReaderVariable(default_main_program().current_block(), reader_name, queue)
    return double_buffer(reader, name=buffer_name) if use_double_buffer else reader


def double_buffer(reader: ReaderVariable, place: Place | None = None, name: str | None = None) -> ReaderVariable:
    """The same reader under another name. It reads ahead already, and `place` has no effect."""
    name = unique_name.generate("create_double_buffer_reader") if name is None else name
    return decorated_reader(default_main_program().current_block(), name, _checked(reader), place)


def read_file(reader: ReaderVariable) -> Variable | list[Variable]:
    """Variables that take the reader's next batch each time that the program runs. A single one comes bare."""
    helper = LayerHelper("read_file")
    fields = _checked(reader).queue.fields
    outputs = [helper.create_variable_for_type_inference(field.dtype, stop_gradient=True) for field in fields]
    for output, field in zip(outputs, fields):
        output.desc.set_shape(field.shape)
        output.desc.set_lod_level(field.lod_level)
    helper.append_op("read", {"Reader": reader}, {"Out": outputs})
    return outputs if len(outputs) > 1 else outputs[0]


def _checked(reader: ReaderVariable) -> ReaderVariable:
    if not isinstance(reader, ReaderVariable):
        raise TypeError(f"expected what layers.py_reader returns, got {type(reader).__name__}")
    return reader
