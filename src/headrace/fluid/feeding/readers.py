"""Readers as a Program holds them."""

from headrace.fluid.feeding.queues import BatchQueue, Reader
from headrace.fluid.framework import Block, Variable
from headrace.fluid.places import Place
from headrace.program.desc import VarType


class ReaderVariable(Variable):
    """Stands for a queue of batches. Clones of the program read from the same one."""

    def __init__(self, block: Block, name: str, queue: BatchQueue) -> None:
        super().__init__(block, VarType.READER, name, persistable=True, stop_gradient=True)
        self.queue = queue

    def decorate_batch_generator(self, reader: Reader) -> None:
        """`reader()` gives lists with an array or a LoDTensor for each field."""
        self.queue.use_batches(reader)

    def decorate_sample_list_generator(self, reader: Reader) -> None:
        """`reader()` gives lists of samples, as `paddle.batch` makes them."""
        self.queue.use_sample_lists(reader)

    decorate_tensor_provider = decorate_batch_generator
    decorate_paddle_reader = decorate_sample_list_generator

    def start(self) -> None:
        """Begin a pass over the data."""
        self.queue.start_for_program()

    def reset(self) -> None:
        """End the pass, early or after `core.EOFException`."""
        self.queue.reset()


def create_reader(block: Block, name: str, queue: BatchQueue, queue_name: str) -> ReaderVariable:
    reader, fields = ReaderVariable(block, name, queue), queue.fields
    attrs = {
        "shape_concat": [size for var in fields for size in var.shape],
        "ranks": [len(var.shape) for var in fields],
        "lod_levels": [var.lod_level for var in fields],
        "dtypes": [int(var.dtype) for var in fields],
        "need_check_feed": [int(var.desc.need_check_feed()) for var in fields],
    }
    block.append_op("create_py_reader", {"blocking_queue": queue_name}, {"Out": reader}, attrs)
    return reader


def decorated_reader(block: Block, name: str, reader: ReaderVariable, place: Place | None = None) -> ReaderVariable:
    outer = ReaderVariable(block, name, reader.queue)
    attrs = {"place": "AUTO" if place is None else str(place).upper()}
    block.append_op("create_double_buffer_reader", {"UnderlyingReader": reader}, {"Out": outer}, attrs)
    return outer
