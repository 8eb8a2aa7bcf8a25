"""Which layers a net has: those that its state includes, and a Split wherever a blob has several readers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from headrace.program.caffe.prototxt import LayerOrigin, NetText
from headrace.program.caffe.schema import Message, pb


@dataclass
class Entry:
    spec: Message
    origin: LayerOrigin
    in_place: Sequence[bool] = ()
    """For each top, whether it overwrites the blob of that name."""
    is_inserted: bool = False
    readers: dict[int, list[tuple[Message, int]]] = field(default_factory=lambda: defaultdict(list))
    """The layers that read each top, and as which bottom."""


def included(text: NetText) -> list[Entry]:
    entries = []
    for spec, origin in zip(text.net.layer, text.origins):
        if spec.include and spec.exclude:
            raise origin.error("has both include and exclude rules", "keep one kind")
        if any(_meets(text.net.state, rule) for rule in spec.include or spec.exclude) == bool(spec.include):
            in_place = [top in spec.bottom[at : at + 1] for at, top in enumerate(spec.top)]
            entries.append(Entry(spec, origin, in_place))
    return entries


def _meets(state: Message, rule: Message) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def with_splits(entries: Sequence[Entry]) -> list[Entry]:
    """This renames bottoms in place. The new names are Caffe's, since users see them."""
    writers: dict[str, tuple[Entry, int]] = {}
    for entry in entries:
        for position, name in enumerate(entry.spec.bottom):
            if name not in writers:
                close = get_close_matches(name, writers, 1)
                hint = f"did you mean {close[0]!r}?" if close else "no earlier layer of this phase has it as a top"
                raise entry.origin.error(f"Unknown bottom blob {name!r}", hint)
            writer, top = writers[name]
            writer.readers[top].append((entry.spec, position))
        for position, name in enumerate(entry.spec.top):
            if name in writers and not entry.in_place[position]:
                hint = f"the first is {writers[name][0].origin}"
                raise entry.origin.error(f"Top blob {name!r} produced by multiple sources", hint)
            writers[name] = entry, position
    return [each for entry in entries for each in (entry, *_splits_after(entry))]


def _splits_after(entry: Entry) -> Iterator[Entry]:
    spec = entry.spec
    for position, (name, weight) in enumerate(zip(spec.top, [*spec.loss_weight, *[0] * len(spec.top)])):
        readers, first = entry.readers[position], int(weight != 0)  # a loss reads it too, and comes first
        if first + len(readers) < 2:
            continue
        split = pb.LayerParameter(name=f"{name}_{spec.name}_{position}_split", type="Split", bottom=[name])
        split.top.extend(f"{split.name}_{number}" for number in range(first + len(readers)))
        for top, (reader, bottom) in zip(split.top[first:], readers):
            reader.bottom[bottom] = top
        if weight:
            split.loss_weight.extend([weight, *[0] * len(readers)])
            spec.loss_weight[position] = 0
        yield Entry(split, replace(entry.origin, name=split.name, type="Split"), [False] * len(split.top), True)
