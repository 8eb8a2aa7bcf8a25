"""Layers that predict whole sequences: conditional random fields, and connectionist temporal classification."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.reductions import topk
from headrace.fluid.layers.shapes import squeeze
from headrace.fluid.param_attr import ParamSpec

__all__ = ["crf_decoding", "ctc_greedy_decoder", "linear_chain_crf", "warpctc"]


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: ParamSpec = None, length: Variable | None = None
) -> Variable:
    """Minus the log likelihood of each sequence's labels, given a score for each tag at each step."""
    helper = LayerHelper("linear_chain_crf", input=input)
    tags = input.shape[-1]
    weights = helper.create_parameter(param_attr, [tags + 2, tags], helper.input_dtype())
    inputs = {"Emission": input, "Transition": weights, "Label": label, "Length": length}
    return helper.emit("linear_chain_crf", inputs, ["Alpha", "EmissionExps", "TransitionExps", "LogLikelihood"])[-1]


def crf_decoding(
    input: Variable, param_attr: ParamSpec, label: Variable | None = None, length: Variable | None = None
) -> Variable:
    """The best tags, under the transitions that `param_attr` names. With `label`, 1 where they are right."""
    helper = LayerHelper("crf_decoding", param_attr=param_attr)
    name = getattr(helper.param_attr, "name", None)
    if name is None or not helper.main_program.global_block().has_var(name):
        hint = "give it the same named ParamAttr as linear_chain_crf"
        raise user_line().error(f"crf_decoding: param_attr must name the transitions, got {name!r}", hint)
    inputs = {"Emission": input, "Transition": helper.get_parameter(name), "Label": label, "Length": length}
    return helper.emit("crf_decoding", inputs, "ViterbiPath")


def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> Variable:
    """The CTC loss of each sequence of logits. With lengths, `input` is [steps, batch, classes]."""
    inputs = {"Logits": input, "Label": label, "LogitsLength": input_length, "LabelLength": label_length}
    return LayerHelper("warpctc").emit(
        "warpctc", inputs, ["Loss", "WarpCTCGrad"], blank=blank, norm_by_times=norm_by_times
    )[0]


def ctc_greedy_decoder(
    input: Variable, blank: int, input_length: Variable | None = None, padding_value: int = 0, name: str | None = None
) -> Variable | tuple[Variable, Variable]:
    """The best class of each step, less repeats and blanks. Padded input gives padded output, and its lengths."""
    helper = LayerHelper("ctc_greedy_decoder", name=name)
    _, best = topk(input, 1)
    if input_length is None:
        return helper.emit("ctc_align", {"Input": best}, "Output", blank=blank)
    inputs = {"Input": squeeze(best, [2]), "InputLength": input_length}
    out, lengths = helper.emit(
        "ctc_align", inputs, ["Output", "OutputLength"], blank=blank, padding_value=padding_value
    )
    return out, lengths
