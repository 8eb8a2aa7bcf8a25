"""The kinds of fleet."""


class Mode:
    TRANSPILER, PSLIB, COLLECTIVE = 1, 2, 3
