"""`theano.config`, from `.theanorc` and THEANO_FLAGS."""


class Config:
    floatX = "float64"
    device = "cpu"
    on_unused_input = "raise"
    compute_test_value = "off"


config = Config()
