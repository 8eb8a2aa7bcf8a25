"""From a graph to waves of kernels: each pass in its turn."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, pairwise

from headrace.compiler.bodies import groups_of
from headrace.compiler.chains import chained
from headrace.compiler.fusion import fuse
from headrace.compiler.halves import halved, may_use_halves
from headrace.compiler.in_place import overwritable
from headrace.compiler.layouts import choose_layouts
from headrace.compiler.repeats import Schedules
from headrace.compiler.roots import choose_roots
from headrace.compiler.routines import Tensor, routine_kernel
from headrace.compiler.sections import Carried, HostWork, Launchable, Measure, Repetition, Section, Stacked, buffers_of
from headrace.compiler.steady import steady_values
from headrace.compiler.storage import Storage, heap_as
from headrace.compiler.units import Stage, Task, Unit
from headrace.compiler.updates import update_in_place
from headrace.compiler.waves import in_waves
from headrace.errors import Site
from headrace.graph import Value
from headrace.graph.closed import Graph, measures_used_by
from headrace.graph.core import INT64, Multiple, Primitive, Result, topological
from headrace.graph.heap import HeapWords, Keep
from headrace.graph.host import HostCall
from headrace.graph.loops import Loop
from headrace.graph.routines import Routine
from headrace.graph.sources import Constant, Input
from headrace.kernels.expressions import Buffer
from headrace.kernels.group import Chain, Group, filling
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, product, symbols_of

_MOST_WITH_ALL_SITES = 16


def _of(unit: Unit, launches: Sequence[Launchable]) -> list[Launchable]:
    """The many launches that join hundreds of tensors each have the chief site, and their share of the others."""
    sites = tuple(unit.sites)
    parts = len(launches) if len(launches) > _MOST_WITH_ALL_SITES else 1
    bounds = [1 + part * len(sites) // parts for part in range(parts + 1)]
    shares = [sites[:1] + sites[start:stop] for start, stop in pairwise(bounds)]
    return [replace(x, sites=own) if isinstance(x, Kernel) else x for x, own in zip(launches, cycle(shares))]


class Lowering:
    """Of one step, with the bodies of its loops."""

    def __init__(self, target: Target, announce: Callable[[Kernel], object] = lambda _: None) -> None:
        """`announce` gets each kernel as soon as it is scheduled, so that its code can be generated meanwhile."""
        self.target = target
        self.schedules = Schedules(target, announce)
        self.constants: dict[Constant, Buffer] = {}
        self.steady: set[Buffer] = set()
        """Buffers that seldom change from call to call, as the weights of a trained model."""
        self.once: list[list[Launchable]] = []
        """Waves that need run only when one of those has changed."""
        self.folded: dict[Site, Site] = {}
        """What was folded into weights, and the product whose they are. It is only for showing."""

    def section(
        self, graph: Graph, inputs: Sequence[Buffer], updates: Mapping[int, int], loop: Loop | None = None
    ) -> Section:
        """`graph` has been prepared. `updates` pairs an output's position with that of the input that it overwrites."""
        graph = graph.rewritten(list)
        outputs, orders = choose_layouts([*graph.outputs, *graph.measures.values()])
        roots = choose_roots(outputs, orders, is_training=not self.steady)
        has_halves = bool(self.steady) and may_use_halves(outputs, self.target.gpu)
        given = dict(zip((each.op for each in graph.inputs), inputs))
        storage = Storage(self._buffers(outputs, roots, given, halved(outputs, roots) if has_halves else ()), orders)
        written = [storage.buffers[value] for value in outputs]
        measures = dict(zip(graph.measures, written[len(graph.outputs) :]))

        if self.steady:
            roots = self._set_aside_steady(outputs, roots, storage)

        # A loop's stacked output is written straight to its place, which must be known by then.
        places = dict(zip(outputs[loop.carried :], loop.starts)) if loop else {}
        units = fuse([self._task(root, storage, measures, places.get(root, 0)) for root in roots], written)
        overwrites = [(written[new], inputs[old]) for new, old in updates.items()]
        if not self.target.gpu:  # which has too many items to give each slab to one task
            units = chained(units, written, {new for new, _ in overwrites})
        aliases = update_in_place(units, overwrites, set(measures.values()))
        kept = {storage.buffers[root.inputs[0]] for root in roots if isinstance(root.op, Keep)}
        section = Section([], list(inputs), written[: len(graph.outputs)], {}, graph.checks, kept, aliases)
        is_branch = isinstance(graph.outputs[0].op, Constant) if loop else True
        unchanging = self.steady.union(inputs[loop.carried :] if loop and not is_branch else ())
        launches = {
            unit: _of(unit, [x for each in unit.stages for x in self._scheduled(each, section, unchanging, has_halves)])
            for unit in units
        }
        section.waves = in_waves(launches, set(measures.values()))
        section.overwritable = overwritable(units)
        waves = {launch: number for number, wave in enumerate(section.waves) for launch in wave}
        complete = {buffer: waves[launches[unit][-1]] + 1 for unit in units if launches[unit] for buffer in unit.writes}
        section.measures = {symbol: Measure(buffer, complete[buffer]) for symbol, buffer in measures.items()}
        return section

    def _set_aside_steady(self, outputs: Sequence[Value], roots: Sequence[Value], storage: Storage) -> list[Value]:
        """Schedule the roots that depend only on steady inputs to run once, and return the others."""
        from_inputs = steady_values(outputs, roots, lambda x: storage.buffers[x] in self.steady)
        steady = {root: storage.buffers[root] for root in roots if root in from_inputs}
        units = fuse([groups_of(root, storage)[0] for root in steady], set(steady.values()))
        launches = {
            unit: _of(
                unit, [x for each in unit.stages if isinstance(each, Group) for x in self.schedules.for_weights(each)]
            )
            for unit in units
        }
        self.once += in_waves(launches, set())
        self.steady.update(steady.values())
        return [root for root in roots if root not in steady]

    def _buffers(
        self,
        outputs: Sequence[Value],
        roots: Sequence[Value],
        inputs: Mapping[Primitive, Buffer],
        halves: Collection[Value],
    ) -> dict[Value, Buffer]:
        buffers = {x: Buffer(f"v{number}", x.dtype, x.size, x in halves) for number, x in enumerate(roots)}
        for value in topological(outputs):
            match value.op:
                case Input():
                    buffers[value] = inputs[value.op]
                case Constant() as op if value.size != 1:
                    buffers[value] = self.constants.setdefault(op, Buffer("constant", value.dtype, value.size))
                case HeapWords():
                    buffers[value] = heap_as(INT64)
                case Result():
                    buffers[value] = Buffer(f"r{len(buffers)}", value.dtype, value.size)
        return buffers

    def _task(self, root: Value, storage: Storage, measures: Mapping[Symbol, Buffer], place: Size) -> Task:
        if isinstance(root.op, Multiple):
            results = [
                storage.result(root, position) or Buffer("unused", dtype, product(shape))
                for position, (shape, dtype) in enumerate(root.op.types)
            ]
            stages = self._stages(root, results, storage)
            needs = [storage.whole(x.inputs[0] if isinstance(x.op, HeapWords) else x) for x in root.inputs]
            task = Task(stages, results, needs, is_closed=True, sites=[root.site])
            sizes = measures_used_by(root).union(*map(measures_used_by, root.inputs))
        else:
            task, sizes = groups_of(root, storage)
        waited_for = [measures[size] for size in sorted(sizes | symbols_of(place), key=repr) if size in measures]
        as_totals = None if self.target.gpu else task.as_totals  # it has too many tasks to give each a row of those
        return replace(task, needs=[*task.needs, *waited_for], as_totals=as_totals)

    def _stages(self, root: Value, results: Sequence[Buffer], storage: Storage) -> list[Stage]:
        if isinstance(op := root.op, Loop):
            return self._loop(op, root, results, storage)
        assert isinstance(op, Routine | HostCall)
        inputs = [(storage.whole(x), x.shape) for x in root.inputs]
        outputs = [(buffer, shape) for buffer, (shape, _) in zip(results, op.types)]
        if isinstance(op, HostCall):
            return [HostWork(op, inputs, outputs)]
        tensors = [Tensor(*each) for each in inputs + outputs]
        return [*(filling(buffer, 0) for buffer in results), routine_kernel(op, tensors, self.target)]

    def _loop(self, op: Loop, root: Value, results: Sequence[Buffer], storage: Storage) -> list[Stage]:
        given = [storage.whole(x) for x in root.inputs]
        first, shared = given[: op.carried], given[op.carried :]
        current = [Buffer("carried", x.dtype, x.size) for x in op.body.inputs[: op.carried]]
        body = self.section(op.body, [*current, *shared], {}, op)

        carried = [Carried(*each) for each in zip(first, current, body.outputs, results)]
        parts = zip(results[op.carried :], body.outputs[op.carried :], op.starts, op.types[op.carried :])
        stacked = [Stacked(whole, part, start * product(shape[1:])) for whole, part, start, (shape, _) in parts]
        prepared = [buffer for kernel in body.prelude for buffer in buffers_of(kernel)]
        is_plain = not body.kept and all(isinstance(launch, Kernel) for wave in body.waves for launch in wave)
        is_self_contained = is_plain and not any(storage.result(root, position) for position in range(op.carried))
        return [*body.prelude, Repetition(body, carried, stacked, [*shared, *prepared], is_self_contained)]

    def _scheduled(
        self, stage: Stage, section: Section, unchanging: Collection[Buffer], has_halves: bool
    ) -> Sequence[Launchable]:
        if isinstance(stage, Chain):
            return self.schedules.of(stage)
        if not isinstance(stage, Group):
            return [stage]
        packed = self.schedules.with_weights_packed(stage, unchanging, self.steady, has_halves)
        if packed is None:
            return self.schedules.of(stage)
        if len(set(buffers_of(packed[0])) - self.steady) == 1:  # all but the packed copy itself
            self.once.append([packed[0]])
        else:
            section.prelude.append(packed[0])
        return packed[1:]
