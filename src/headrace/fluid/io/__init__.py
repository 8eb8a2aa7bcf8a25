"""Saving and loading, and the reader decorators under their second names."""

from headrace.fluid.dataloader import BatchSampler, Dataset
from headrace.fluid.framework import Parameter, Program, Variable, default_main_program, default_startup_program
from headrace.fluid.io.checkpoints import load, load_program_state, save, set_program_state
from headrace.fluid.io.inference import append_fetch_ops, load_inference_model, prepend_feed_ops, save_inference_model
from headrace.fluid.io.variables import (
    _clone_var_in_block_,
    get_parameter_value,
    get_parameter_value_by_name,
    get_program_parameter,
    get_program_persistable_vars,
    is_belong_to_optimizer,
    is_parameter,
    is_persistable,
    load_params,
    load_persistables,
    load_vars,
    save_params,
    save_persistables,
    save_vars,
)
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader import (
    ComposeNotAligned,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from headrace.fluid.paddle.reader.decorator import batch
from headrace.fluid.reader import DataLoader, PyReader, default_collate_fn

__getattr__ = missing_names("paddle.fluid.io")
