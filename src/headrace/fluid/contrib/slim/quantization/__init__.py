"""Passes over an IrGraph for quantization-aware training, and quantization of saved models."""

from headrace.fluid.contrib.slim.quantization.for_inference import (
    ConvertToInt8Pass,
    QuantizationFreezePass,
    TransformForMobilePass,
)
from headrace.fluid.contrib.slim.quantization.for_training import AddQuantDequantPass, QuantizationTransformPass
from headrace.fluid.contrib.slim.quantization.output_scales import OutScaleForInferencePass, OutScaleForTrainingPass
from headrace.fluid.contrib.slim.quantization.post_training import PostTrainingQuantization
from headrace.fluid.contrib.slim.quantization.weights_only import WeightQuantization
from headrace.fluid.missing import missing_names
from headrace.fluid.submodules import stand_for_submodules

__all__ = [
    "AddQuantDequantPass",
    "ConvertToInt8Pass",
    "OutScaleForInferencePass",
    "OutScaleForTrainingPass",
    "PostTrainingQuantization",
    "QuantizationFreezePass",
    "QuantizationTransformPass",
    "TransformForMobilePass",
    "WeightQuantization",
]

stand_for_submodules(__name__, "post_training_quantization", "quantization_pass")

__getattr__ = missing_names("paddle.fluid.contrib.slim.quantization")
