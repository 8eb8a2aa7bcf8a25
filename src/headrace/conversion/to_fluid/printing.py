"""`net.py`, which is valid on Python 3.7."""

from headrace.conversion.calls import Call, Network
from headrace.conversion.to_fluid.building import declaration
from headrace.conversion.to_fluid.statements import Body, literal

_MODULE = '''\
"""A net that `headrace convert` wrote, with its weights beside it. To fine-tune it:

    import paddle.fluid as fluid
    import net

    inputs = net.inputs()
    output = net.build(*inputs){first}
{loss}
    fluid.optimizer.Momentum(learning_rate=0.001, momentum=0.9).minimize(loss)

    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    net.load_weights(exe)
    for feed in batches:  # each a dict of arrays: the inputs by name, and "label"
        print(exe.run(feed=feed, fetch_list=[loss]))

To train a layer afresh, as for other classes, change the names of its parameters.
"""

import os

import paddle.fluid as fluid
from paddle.fluid import layers

NAME = {name}
WEIGHT_DECAY = 0.0005


def inputs():
    return [
{declarations}
    ]


def build({arguments}is_test=False):
{body}


def param(name, lr_mult=1, decay_mult=1):
    decay = fluid.regularizer.L2Decay(WEIGHT_DECAY * decay_mult)
    return fluid.ParamAttr(name, learning_rate=lr_mult, regularizer=decay, trainable=lr_mult != 0)


def load_weights(exe, program=None):
    """Set each parameter that has a file in this folder."""
    folder = os.path.dirname(os.path.abspath(__file__))
    program = program or fluid.default_main_program()
    saved = [each for each in program.global_block().all_parameters() if each.name in os.listdir(folder)]
    fluid.io.load_vars(exe, folder, program, vars=saved)
'''

_CLASSIFYING = """\
    label = fluid.data("label", [-1, 1], "int64")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(output, label))"""
_REGRESSING = """\
    label = fluid.data("label", output.shape)
    loss = fluid.layers.mse_loss(output, label)"""


def python_source(network: Network, first_rank: int) -> str:
    """`first_rank` is that of the first output, which the example trains."""
    body, first, declarations = Body(network), network.outputs[0][1], []
    for each in network.inputs:
        function, keywords = declaration(each)
        arguments = [literal(each.name), *(f"{name}={literal(value)}" for name, value in keywords.items())]
        remark = "  # other sizes after the channels work too" if each.is_resizable else ""
        declarations.append(f"        fluid.{function}({', '.join(arguments)}),{remark}")
    classifies = isinstance(first, Call) and first.function == "softmax" and first_rank == 2
    return _MODULE.format(
        first="[0]" if len(network.outputs) > 1 else "",
        loss=_CLASSIFYING if classifies else _REGRESSING,
        name=literal(network.name),
        declarations="\n".join(declarations),
        arguments=f"{body.names(network.inputs)}, " if network.inputs else "",
        body="\n".join(body.lines()),
    )
