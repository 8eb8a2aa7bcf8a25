"""Another spelling of the layers, as in `layers.detection.prior_box`; and one that Fluid has only here."""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer

_STATES = ("PosCount", "TruePos", "FalsePos")


def _in_slots(name: str, states: Sequence[Variable] | None, prefix: str = "") -> dict[str, Variable]:
    if states is not None and len(states) != len(_STATES):
        raise user_line().error(f"detection_map: {name} takes {len(_STATES)} variables, got {len(states)}")
    return {prefix + slot: var for slot, var in zip(_STATES, states or ())}


def detection_map(
    detect_res: Variable,
    label: Variable,
    class_num: int,
    background_label: int = 0,
    overlap_threshold: float = 0.3,
    evaluate_difficult: bool = True,
    has_state: Variable | None = None,
    input_states: Sequence[Variable] | None = None,
    out_states: Sequence[Variable] | None = None,
    ap_version: str = "integral",
) -> Variable:
    """The mean average precision of `detect_res`, together with `input_states` unless `has_state` holds 0.

    `label` has rows of (class, box) or (class, difficult, box). As in Fluid, `background_label` has no effect.

    Unlike Fluid, it accepts the `[[-1]]` that suppression gives for a batch with no detections, which would otherwise
    stop an evaluation early in training.
    """
    return LayerHelper("detection_map").emit(
        "detection_map",
        {"DetectRes": detect_res, "Label": label, "HasState": has_state, **_in_slots("input_states", input_states)},
        ["MAP", *(f"Accum{slot}" for slot in _STATES)],
        into=_in_slots("out_states", out_states, "Accum"),
        class_num=class_num,
        overlap_threshold=overlap_threshold,
        evaluate_difficult=evaluate_difficult,
        ap_type=ap_version,
    )[0]
