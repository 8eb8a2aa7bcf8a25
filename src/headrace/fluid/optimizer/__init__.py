"""Optimizers, which make a program train, and averages of the parameters that they visit."""

from headrace.fluid.missing import missing_names
from headrace.fluid.optimizer.adam import AdamaxOptimizer, AdamOptimizer, LambOptimizer
from headrace.fluid.optimizer.adaptive import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    DecayedAdagradOptimizer,
    FtrlOptimizer,
    RMSPropOptimizer,
)
from headrace.fluid.optimizer.averages import ExponentialMovingAverage, ModelAverage
from headrace.fluid.optimizer.base import Optimizer
from headrace.fluid.optimizer.descent import (
    DGCMomentumOptimizer,
    DpsgdOptimizer,
    LarsMomentumOptimizer,
    MomentumOptimizer,
    SGDOptimizer,
)
from headrace.fluid.optimizer.wrappers import LookaheadOptimizer, RecomputeOptimizer

__all__ = [
    *("SGD", "Adadelta", "Adagrad", "Adam", "Adamax", "DecayedAdagrad", "Dpsgd", "Ftrl", "Lamb", "LarsMomentum"),
    *("Momentum", "RMSProp", "SGDOptimizer", "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer"),
    *("AdamaxOptimizer", "DecayedAdagradOptimizer", "DGCMomentumOptimizer", "DpsgdOptimizer", "FtrlOptimizer"),
    *("LambOptimizer", "LarsMomentumOptimizer", "MomentumOptimizer", "RMSPropOptimizer"),
    *("ExponentialMovingAverage", "LookaheadOptimizer", "ModelAverage", "RecomputeOptimizer"),
]

SGD = SGDOptimizer
Adadelta = AdadeltaOptimizer
Adagrad = AdagradOptimizer
Adam = AdamOptimizer
Adamax = AdamaxOptimizer
DecayedAdagrad = DecayedAdagradOptimizer
Dpsgd = DpsgdOptimizer
Ftrl = FtrlOptimizer
Lamb = LambOptimizer
LarsMomentum = LarsMomentumOptimizer
Momentum = MomentumOptimizer
RMSProp = RMSPropOptimizer

__getattr__ = missing_names("paddle.fluid.optimizer")
