"""Training from slot files, on either system."""

import gzip
import io
from contextlib import redirect_stdout

import numpy as np

LINES = [
    "3 4 0 7 2 0.5 -1e-2 2 0.0 2.5 1 1",
    "1 0 2 1 2 1 0.0000001 1 0",
    "2 9 9 2 .25 3. 3 1 2 3 1 1",
    "1 5 2 0 0 1 -4 1 0",
    "4 1 2 3 0 2 0.1 0.7 1 8 1 1",
]


def model(fluid):
    """The slots, and the loss."""
    layers, ones = fluid.layers, fluid.initializer.Constant(0.25)
    slots = [
        fluid.data("words", [None, 1], "int64", 1),
        fluid.data("dense", [None, 2], "float32"),
        layers.data("weights", [1], dtype="float32", lod_level=1),
        layers.data("label", [1], dtype="int64"),
    ]
    words = layers.embedding(slots[0], [10, 3], is_sparse=True, param_attr=fluid.ParamAttr("table", ones))
    features = layers.concat(
        [layers.sequence_pool(words, "sum"), slots[1], layers.sequence_pool(slots[2], "average")], 1
    )
    guess = layers.fc(features, 1, param_attr=fluid.ParamAttr("w", ones))
    loss = layers.mean(layers.square_error_cost(guess, layers.cast(slots[3], "float32")))
    fluid.optimizer.SGD(0.01).minimize(loss)
    return slots, loss


def dataset_of(fluid, slots, files, kind="QueueDataset", batch_size=2, command=None):
    dataset = fluid.DatasetFactory().create_dataset(kind)
    dataset.set_use_var(slots)
    dataset.set_filelist([str(file) for file in files])
    dataset.set_batch_size(batch_size)
    if command:
        dataset.set_pipe_command(command)
    if kind == "InMemoryDataset":
        dataset.load_into_memory()
    return dataset


def trained(fluid, folder, kind, command):
    (folder / "a.txt").write_text("\n".join(LINES[:3]) + "\n")
    (folder / "b.gz").write_bytes(gzip.compress("\n".join(LINES[3:]).encode() + b"\n"))
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        slots, _ = model(fluid)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(startup, scope=scope)
    dataset = dataset_of(fluid, slots, [folder / "a.txt", folder / "b.gz"], kind, command=command)
    executor.train_from_dataset(main, dataset, scope)
    executor.infer_from_dataset(main, dataset, scope)
    return [np.array(scope.find_var(name).get_tensor()) for name in ("table", "w")]


TRAININGS = {"queue": ("QueueDataset", None), "piped": ("QueueDataset", "tac"), "memory": ("InMemoryDataset", None)}


def loaded(fluid, folder):
    """What a DataLoader gives two places."""
    (folder / "long").write_text("\n".join(LINES) + "\n")
    (folder / "short").write_text("\n".join(LINES[:2]) + "\n")
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        dataset = dataset_of(fluid, model(fluid)[0], [folder / "long", folder / "short"])
    loaders = (fluid.io.DataLoader.from_dataset(dataset, fluid.cpu_places(2), drop) for drop in (False, True))
    return [[[feed["dense"].shape() for feed in feeds] for feeds in loader()] for loader in loaders]


def descriptions(fluid, folder):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        dataset = dataset_of(fluid, model(fluid)[0], [], command="sort")
    slots = " ".join(f'slots {{ name: "{name}" type: "uint64" is_dense: false is_used: false }}' for name in "ab")
    (folder / "data.proto").write_text(f'name: "MultiSlotDataFeed" batch_size: 2 multi_slot_desc {{ {slots} }}')
    described = fluid.DataFeedDesc(str(folder / "data.proto"))
    described.set_batch_size(128)
    described.set_dense_slots(["b"])
    described.set_use_slots(["a"])
    return [dataset.desc(), described.desc()]


def generated(module):
    class Numbers(module.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: [None, *([("ids", [n, 2**63]), ("x", [n / 4])] for n in range(5))]

        def generate_batch(self, samples):
            return lambda: reversed(samples)

    class Strings(module.MultiSlotStringDataGenerator):
        def generate_sample(self, line):
            return lambda: [(("ids", ["08", "9"]), ("x", ["1.50"]))]

    with redirect_stdout(io.StringIO()) as printed:
        for generator in Numbers(), Strings():
            generator.set_batch(2)
            generator.run_from_memory()
    return printed.getvalue()


def observe(paddle, folder):
    from paddle.fluid.incubate import data_generator

    for name, settings in TRAININGS.items():
        yield name, trained(paddle.fluid, folder, *settings)
    yield "loaded", loaded(paddle.fluid, folder)
    yield "descriptions", descriptions(paddle.fluid, folder)
    yield "generated", generated(data_generator)
