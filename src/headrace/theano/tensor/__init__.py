"""`theano.tensor`. The rest of Theano is built on its modules, so `namespace` fills it in last."""
