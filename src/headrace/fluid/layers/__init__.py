"""Functions that append operators to the default program and return their outputs."""

from headrace.fluid.layers import (
    collective,
    control_flow,
    detection,
    device,
    layer_function_generator,
    learning_rate_scheduler,
    loss,
    metric_op,
    nn,
    ops,
    sequence_lod,
)
from headrace.fluid.layers.activations import *  # noqa: F403
from headrace.fluid.layers.arithmetic import *  # noqa: F403
from headrace.fluid.layers.arrays import *  # noqa: F403
from headrace.fluid.layers.beam_decoder import *  # noqa: F403
from headrace.fluid.layers.beam_search import *  # noqa: F403
from headrace.fluid.layers.boxes import *  # noqa: F403
from headrace.fluid.layers.branches import *  # noqa: F403
from headrace.fluid.layers.cells import *  # noqa: F403
from headrace.fluid.layers.classification import *  # noqa: F403
from headrace.fluid.layers.click_through import *  # noqa: F403
from headrace.fluid.layers.clipping import *  # noqa: F403
from headrace.fluid.layers.convolution import *  # noqa: F403
from headrace.fluid.layers.creation import *  # noqa: F403
from headrace.fluid.layers.cropping import *  # noqa: F403
from headrace.fluid.layers.decoders import *  # noqa: F403
from headrace.fluid.layers.dense import *  # noqa: F403
from headrace.fluid.layers.distributions import *  # noqa: F403
from headrace.fluid.layers.dynamic_rnn import *  # noqa: F403
from headrace.fluid.layers.feature_norm import *  # noqa: F403
from headrace.fluid.layers.host import *  # noqa: F403
from headrace.fluid.layers.if_else import *  # noqa: F403
from headrace.fluid.layers.interpolation import *  # noqa: F403
from headrace.fluid.layers.io import *  # noqa: F403
from headrace.fluid.layers.learning_rate_scheduler import *  # noqa: F403
from headrace.fluid.layers.loading import *  # noqa: F403
from headrace.fluid.layers.logic import *  # noqa: F403
from headrace.fluid.layers.loops import *  # noqa: F403
from headrace.fluid.layers.losses import *  # noqa: F403
from headrace.fluid.layers.many_classes import *  # noqa: F403
from headrace.fluid.layers.math_op_patch import *  # noqa: F403
from headrace.fluid.layers.matrices import *  # noqa: F403
from headrace.fluid.layers.metrics import *  # noqa: F403
from headrace.fluid.layers.normalization import *  # noqa: F403
from headrace.fluid.layers.pair_losses import *  # noqa: F403
from headrace.fluid.layers.pooling import *  # noqa: F403
from headrace.fluid.layers.positions import *  # noqa: F403
from headrace.fluid.layers.priors import *  # noqa: F403
from headrace.fluid.layers.rank_tables import *  # noqa: F403
from headrace.fluid.layers.recurrent import *  # noqa: F403
from headrace.fluid.layers.reductions import *  # noqa: F403
from headrace.fluid.layers.region_pooling import *  # noqa: F403
from headrace.fluid.layers.region_proposals import *  # noqa: F403
from headrace.fluid.layers.region_targets import *  # noqa: F403
from headrace.fluid.layers.rnn import *  # noqa: F403
from headrace.fluid.layers.sampling import *  # noqa: F403
from headrace.fluid.layers.selected_rows import *  # noqa: F403
from headrace.fluid.layers.selecting import *  # noqa: F403
from headrace.fluid.layers.sequences import *  # noqa: F403
from headrace.fluid.layers.shapes import *  # noqa: F403
from headrace.fluid.layers.ssd import *  # noqa: F403
from headrace.fluid.layers.stacked_lstm import *  # noqa: F403
from headrace.fluid.layers.static_rnn import *  # noqa: F403
from headrace.fluid.layers.structured import *  # noqa: F403
from headrace.fluid.layers.suppression import *  # noqa: F403
from headrace.fluid.layers.tensor import *  # noqa: F403
from headrace.fluid.layers.vision import *  # noqa: F403
from headrace.fluid.layers.yolo import *  # noqa: F403
from headrace.fluid.missing import missing_names

# The layers alone, or `import *` would replace a script's own `io` or `losses` with our modules.
__all__ = [name for name, each in globals().items() if callable(each) and each is not missing_names]

# Fluid's layers bring these along, and scripts take them from here.
Variable, LayerHelper = nn.Variable, nn.LayerHelper

__getattr__ = missing_names("paddle.fluid.layers")
