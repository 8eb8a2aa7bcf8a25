"""The decoders of Fluid 1.0, which run one `StateCell` for training and for beam search."""

from headrace.fluid.contrib.decoder import beam_search_decoder
from headrace.fluid.contrib.decoder.beam_search_decoder import BeamSearchDecoder, TrainingDecoder
from headrace.fluid.contrib.decoder.cells import InitState, StateCell

__all__ = ["BeamSearchDecoder", "InitState", "StateCell", "TrainingDecoder"]
