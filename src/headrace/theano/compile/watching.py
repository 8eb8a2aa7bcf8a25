"""What `compute_test_value` and `warn_float64` do with each new node."""

from headrace.execution import interpreting
from headrace.notices import warn
from headrace.theano.compile.defining import function
from headrace.theano.gof.graph import Apply, Constant
from headrace.theano.gof.op import get_test_value, has_test_value
from headrace.theano.problems import problem
from headrace.theano.settings import config, unwatched


def _react(reaction: str, message: str) -> None:
    if reaction == "raise":
        raise problem(ValueError, message)
    if reaction == "warn":
        warn(message)


@unwatched()
def _evaluate(node: Apply) -> None:
    inputs = [each if isinstance(each, Constant) else each.type(each.name) for each in node.inputs]
    fed = {new: get_test_value(old) for new, old in zip(inputs, node.inputs) if new is not old}
    with interpreting():
        compute = function(list(fed), node.clone_with_new_inputs(inputs).outputs, "FAST_RUN", on_unused_input="ignore")
        for output, value in zip(node.outputs, compute(*fed.values())):
            output.tag.test_value = value


def watch(node: Apply) -> None:
    if any(getattr(each.type, "dtype", None) == "float64" for each in node.outputs):
        _react(config.warn_float64, f"{node.op} gives float64, and warn_float64 is set")
    if config.compute_test_value == "off":
        return
    if lacking := [each for each in node.inputs if not has_test_value(each)]:
        _react(config.compute_test_value, f"{lacking[0]}, an input of {node.op}, has no tag.test_value")
    else:
        _evaluate(node)
