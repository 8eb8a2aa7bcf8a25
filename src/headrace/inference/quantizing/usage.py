"""Who reads and writes each variable of a model."""

from collections import defaultdict

import numpy as np

from headrace.inference.trained import Trained
from headrace.program.desc import OpDesc
from headrace.runtime.scope import Array


def uses_running_statistics(op: OpDesc) -> bool:
    is_test = op.value_of("is_test", False) and not op.value_of("trainable_statistics", False)
    return op.type == "batch_norm" and bool(is_test or op.value_of("use_global_stats", False))


class Usage:
    def __init__(self, trained: Trained) -> None:
        self._scope, blocks = trained.scope, trained.program.blocks
        self._persistable = {name for block in blocks for name, var in block.vars.items() if var.persistable}
        self.readers: dict[str, list[OpDesc]] = defaultdict(list)
        self.writers: dict[str, list[OpDesc]] = defaultdict(list)
        for op in (op for block in blocks for op in block.ops):
            for name in op.input_names():
                self.readers[name].append(op)
            for name in op.outputs["Y"] if uses_running_statistics(op) else op.output_names():
                self.writers[name].append(op)

    def constant(self, name: str) -> Array | None:
        """The value of a saved float32 variable that nothing changes."""
        tensor = self._scope.find(name) if name in self._persistable and not self.writers[name] else None
        if tensor is None or tensor.storage is None or tensor.storage.array.dtype != np.float32:
            return None
        return tensor.storage.array

    def is_temporary(self, name: str) -> bool:
        """And is written only once."""
        return name not in self._persistable and len(self.writers[name]) == 1
