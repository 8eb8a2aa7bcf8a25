"""`theano.tests`: the helpers that users took for tests of their own."""
