"""The transpiler for geo-SGD."""

from headrace.fluid.missing import missing_names
from headrace.fluid.transpiler.distribute_transpiler import DistributeTranspiler


class GeoSgdTranspiler(DistributeTranspiler):
    """As with `geo_sgd_mode` set, so `sync_mode` has no effect."""

    def _period(self) -> int:
        return self._geo_period()


__getattr__ = missing_names("paddle.fluid.transpiler.geo_sgd_transpiler")
