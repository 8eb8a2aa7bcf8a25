"""Loops."""

from headrace.theano.compile.replacing import clone
from headrace.theano.scan_module.scan import foldl, foldr, map, reduce, scan
from headrace.theano.scan_module.scan_utils import until
