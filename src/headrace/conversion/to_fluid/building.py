"""Making the calls, to get a Program."""

from typing import Any

from headrace import fluid
from headrace.conversion.calls import Call, Input, IsTest, Item, NameOf, Network, Node, Parameter
from headrace.errors import ProgramError, user_line


def declaration(node: Input) -> tuple[str, dict[str, Any]]:
    """The function under `fluid` that declares an input, and its keywords. Only `fluid.data` checks what is fed."""
    if not node.is_resizable:
        return "data", {"shape": node.shape}
    is_batch = node.shape[0] == -1
    return "layers.data", {"shape": node.shape[1:]} if is_batch else {"shape": node.shape, "append_batch_size": False}


def inference_program(network: Network) -> fluid.Program:
    """Not by `save_inference_model`, which renames the outputs and overrules a layer that is never in test mode."""
    program, made = fluid.Program(), dict[Node, Any]()
    with fluid.program_guard(program, fluid.Program()), fluid.unique_name.guard():
        for each in network.inputs:
            function, keywords = declaration(each)
            declare: Any = fluid.data if function == "data" else fluid.layers.data
            made[each] = declare(each.name, **keywords)
        nodes = network.nodes()
        for position, node in enumerate(nodes):
            try:
                made[node] = _make(node, made)
            except ProgramError as error:
                origin = next((later.origin for later in nodes[position:] if later.origin), user_line())
                raise origin.error(f"cannot be built in Fluid: {error}") from None
        for name, node in network.outputs:
            if made[node].name != name:
                fluid.layers.assign(made[node], program.global_block().create_var(name=name, dtype=made[node].dtype))
    fluid.io.prepend_feed_ops(program, [each.name for each in network.inputs])
    fluid.io.append_fetch_ops(program, [name for name, _ in network.outputs])
    return program


def _make(node: Node, made: dict[Node, Any]) -> Any:
    def value(argument: Any) -> Any:
        match argument:
            case Node():
                return made[argument]
            case Parameter():
                return fluid.ParamAttr(argument.name)
            case NameOf(parameter):
                return parameter.name
            case IsTest():
                return True
            case list():
                return [value(each) for each in argument]
        return argument

    if isinstance(node, Item):
        return made[node.args[0]][node.index]
    if isinstance(node, Call):
        keywords = {name: value(each) for name, each in node.keywords.items()}
        return getattr(fluid.layers, node.function)(*map(value, node.args), **keywords)
    return made[node]
