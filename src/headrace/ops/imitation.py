"""A fault of the original that can be switched on, to repeat an old run or to compare with a recording of one."""

import os


def imitates_lstm_gradient() -> bool:
    return os.environ.get("HEADRACE_IMITATE_LSTM_BUG", "0") not in ("", "0")
