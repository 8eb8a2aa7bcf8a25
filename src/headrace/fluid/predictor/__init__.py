"""Running a saved inference model without an Executor. Scripts take these names from `fluid.core`."""

from headrace.fluid.predictor.config import AnalysisConfig
from headrace.fluid.predictor.native import NativeConfig, PaddlePlace
from headrace.fluid.predictor.passes import MkldnnQuantizerConfig, PaddlePassBuilder
from headrace.fluid.predictor.running import (
    AnalysisPredictor,
    NativePaddlePredictor,
    PaddlePredictor,
    create_paddle_predictor,
)
from headrace.fluid.predictor.tensors import PaddleBuf, PaddleDType, PaddleTensor, ZeroCopyTensor, paddle_dtype_size
