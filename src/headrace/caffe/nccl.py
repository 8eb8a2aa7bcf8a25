"""`caffe.NCCL`, which is refused."""

from typing import NoReturn

from headrace.errors import user_line


class NCCL:
    """Not supported: it joins solvers on several GPUs."""

    def __init__(self, solver: object = None, uid: object = None) -> None:
        self.new_uid()

    @staticmethod
    def new_uid() -> NoReturn:
        hint = "train with one solver, which uses every core"
        raise user_line().error("caffe.NCCL is not supported: headrace has no GPU back end", hint)
