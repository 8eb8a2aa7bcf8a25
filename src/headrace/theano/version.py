"""The release of Theano whose behaviour this follows."""

version = full_version = short_version = "1.0.5"
release = True
