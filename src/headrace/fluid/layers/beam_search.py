"""Beam search over sequences, for use in a loop."""

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arrays import temporary_like

__all__ = ["beam_search", "beam_search_decode"]


def beam_search(
    pre_ids: Variable,
    pre_scores: Variable,
    ids: Variable | None,
    scores: Variable,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Variable, ...]:
    """The ids and scores of each source's `beam_size` best continuations, and if asked the prefix of each."""
    best_scores, best_ids, parents = LayerHelper("beam_search", name=name).emit(
        "beam_search",
        {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores},
        ["selected_scores", "selected_ids", "parent_idx"],
        level=level,
        beam_size=beam_size,
        end_id=end_id,
        is_accumulated=is_accumulated,
    )
    return (best_ids, best_scores, parents) if return_parent_idx else (best_ids, best_scores)


def beam_search_decode(
    ids: Variable, scores: Variable, beam_size: int, end_id: int, name: str | None = None
) -> tuple[Variable, Variable]:
    """From arrays of the steps' results, each source's sentences, best first, and their scores at each step."""
    helper = LayerHelper("beam_search_decode", name=name)
    sentences, sentence_scores = (temporary_like(helper, array, shape=[-1], lod_level=2) for array in (ids, scores))
    outputs = {"SentenceIds": sentences, "SentenceScores": sentence_scores}
    attrs = {"beam_size": beam_size, "end_id": end_id}
    helper.append_op("beam_search_decode", {"Ids": ids, "Scores": scores}, outputs, attrs)
    return sentences, sentence_scores
