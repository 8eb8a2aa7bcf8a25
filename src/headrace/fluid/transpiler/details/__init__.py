"""The transpilers' helpers that scripts use too."""

from headrace.fluid.missing import missing_names
from headrace.fluid.transpiler.details.checkport import wait_server_ready
from headrace.fluid.transpiler.details.program_utils import (
    block_to_code,
    delete_ops,
    find_op_by_input_arg,
    find_op_by_output_arg,
    op_to_code,
    program_to_code,
    variable_to_code,
)

__all__ = [
    *("block_to_code", "op_to_code", "program_to_code", "variable_to_code"),
    *("delete_ops", "find_op_by_input_arg", "find_op_by_output_arg", "wait_server_ready"),
]

__getattr__ = missing_names("paddle.fluid.transpiler.details")
