"""A name in Theano's own pickles."""


class Container:
    """The one item of its `storage` is the value of a shared variable."""
