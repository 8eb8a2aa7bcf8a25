"""Measures of how good predictions are."""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["auc", "chunk_eval", "edit_distance"]


def edit_distance(
    input: Variable,
    label: Variable,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> tuple[Variable, Variable]:
    """The edits from each sequence to its label, over the label's length if `normalized`; and the number of pairs."""
    helper = LayerHelper("edit_distance")
    if ignored_tokens is not None and len(ignored_tokens):
        input, label = (helper.emit("sequence_erase", {"X": each}, tokens=ignored_tokens) for each in (input, label))
    inputs = {"Hyps": input, "Refs": label, "HypsLength": input_length, "RefsLength": label_length}
    distances, count = helper.emit("edit_distance", inputs, ["Out", "SequenceNum"], normalized=normalized)
    return distances, count


def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Precision, recall and F1 over chunks; then how many were predicted, labelled, and both."""
    outputs = LayerHelper("chunk_eval").emit(
        "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        ["Precision", "Recall", "F1-Score", "NumInferChunks", "NumLabelChunks", "NumCorrectChunks"],
        num_chunk_types=num_chunk_types,
        chunk_scheme=chunk_scheme,
        excluded_chunk_types=excluded_chunk_types,
    )
    return tuple(outputs)


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    """The area for all batches so far, that for the last `slide_steps`, and the counts kept. `topk` has no effect."""
    helper = LayerHelper("auc")
    overall, recent = (helper.create_variable_for_type_inference("float64") for _ in range(2))
    buckets, counts = num_thresholds + 1, []
    for area, window, shape in ((recent, slide_steps, [(slide_steps + 1) * buckets + 1]), (overall, 0, [1, buckets])):
        positives, negatives = (helper.create_global_variable(True, dtype="int64", shape=shape) for _ in range(2))
        helper.emit(
            "auc",
            {"Predict": input, "Label": label, "StatPos": positives, "StatNeg": negatives},
            "AUC",
            into={"AUC": area, "StatPosOut": positives, "StatNegOut": negatives},
            curve=curve,
            num_thresholds=num_thresholds,
            slide_steps=window,
        )
        counts += [positives, negatives]
    for var in counts:
        helper.set_variable_initializer(var, Constant(0))
    return overall, recent, counts
