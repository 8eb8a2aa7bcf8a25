"""`theano.gof.utils`."""


class scratchpad:
    """A variable's `tag`, in Theano's own pickles."""


class MethodNotDefined(Exception):
    """Users' Ops raise it from the methods that they leave out."""
