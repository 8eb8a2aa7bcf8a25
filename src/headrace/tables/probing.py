"""The compiled loops of a hash table, which work in place.

A record is a row of uint32 words: two for its id, one for the step that last wrote it, and then its payload. The index
is a vector of slots, probed in a line. A slot holds 0, or a record's number plus 1 under a tag from its id's hash, so
that a probe seldom reads a record that it does not want. Each loop asks for the memory of many ids before it needs any.
"""

from typing import Any

from headrace import graph as g
from headrace.compiler.functions import Compiled
from headrace.graph import Value
from headrace.graph.routines import prefetch
from headrace.runtime.scope import Array
from headrace.sizes import ceil_div

STAMP, PAYLOAD = 2, 3
WORD_MASK = 2**32 - 1

COUNT, ROW_BITS, SALT = range(3)
"""Positions in a table's state."""

ABSENT = -1

_GROUP = 256
"""The ids whose memory is on its way at once."""
_AHEAD = 16
_LINE_WORDS = 16
_MISS = 400
"""What a cache miss is worth, in operations."""


def _hash(x: Any) -> Any:
    """SplitMix64's constants. Shifts keep the sign, which the masks take off."""
    x = (x ^ (x >> 30 & 2**34 - 1)) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ (x >> 27 & 2**37 - 1)) * (0x94D049BB133111EB - 2**64)
    return x ^ (x >> 31 & 2**33 - 1)


def _home(hashed: int, slots: Array) -> int:
    """A fraction from the top bits, so that an index may have any length."""
    return min(int((hashed >> 11 & 2**53 - 1) * (len(slots) * 2.0**-53)), len(slots) - 1)


def _slot_mask(slots: Value) -> int:
    return WORD_MASK if slots.dtype.itemsize == 4 else 2**63 - 1


def _candidate(slots: Array, place: int, tag: int, bits: int) -> int:
    """The first slot from `place` on that is empty or has that tag."""
    slot = slots[place]
    while slot != 0 and (slot ^ tag) >> bits != 0:
        place = place + 1 if place + 1 < len(slots) else 0
        slot = slots[place]
    return place


def _row_in(slot: int, bits: int) -> int:
    return (slot & (1 << bits) - 1) - 1


def _id_of(words: Array, row: int) -> Any:
    return words[row, 0] | words[row, 1] << 32


def _search(wanted: int, slots: Array, words: Array, state: Array, mask: int) -> int:
    """The record of an id, past any others that have its tag."""
    hashed, bits = _hash(wanted ^ state[SALT]), state[ROW_BITS]
    tag = hashed << bits & mask
    place = _candidate(slots, _home(hashed, slots), tag, bits)
    while slots[place] != 0 and _id_of(words, _row_in(slots[place], bits)) != wanted:
        place = _candidate(slots, place + 1 if place + 1 < len(slots) else 0, tag, bits)
    return _row_in(slots[place], bits)


def _prefetch_record(words: Array, row: int, stop: int) -> None:
    prefetch(words, row, 0)
    for word in range(stop - 1, 0, -_LINE_WORDS):
        prefetch(words, row, word)


def _fetch_group(
    item: int, ids: Array, rows: Array, out: Array, slots: Array, words: Array, state: Array, _: Array,
    *, mask: int, at: int,
) -> None:  # fmt: skip
    # Each prefetch has a loop to itself: a wrongly predicted branch beside it would hold up the next ones.
    first, stop = item * _GROUP, min(item * _GROUP + _GROUP, len(ids))
    bits, salt = state[ROW_BITS], state[SALT]
    for i in range(first, stop):
        rows[i] = _home(_hash(ids[i] ^ salt), slots)
    for i in range(first, stop):
        prefetch(slots, rows[i])
    for i in range(first, stop):
        rows[i] = _row_in(slots[_candidate(slots, rows[i], _hash(ids[i] ^ salt) << bits & mask, bits)], bits)
    for i in range(first, stop):
        _prefetch_record(words, rows[i], at + out.shape[1])
    for i in range(first, stop):
        row = rows[i]
        if row != ABSENT and _id_of(words, row) != ids[i]:
            rows[i] = row = _search(ids[i], slots, words, state, mask)
        if row != ABSENT:
            for word in range(out.shape[1]):
                out[i, word] = words[row, at + word]


@Compiled
def fetch(ids: Value, rows: Value, out: Value, slots: Value, words: Value, state: Value, *, at: int) -> list[Value]:
    """Put each id's record number in `rows`, or ABSENT, and its words from `at` on in `out`."""
    [count] = ids.shape
    arrays, work = [ids, rows, out, slots, words, state], count * (_MISS + 8 * out.shape[1])
    return g.routine(
        _fetch_group, arrays, _NOTHING, items=ceil_div(count, _GROUP), work=work, mask=_slot_mask(slots), at=at
    )


def _guess_one(i: int, ids: Array, slots: Array, state: Array, rows: Array, *, mask: int) -> None:
    hashed, bits = _hash(ids[i] ^ state[SALT]), state[ROW_BITS]
    rows[i] = _row_in(slots[_candidate(slots, _home(hashed, slots), hashed << bits & mask, bits)], bits)


@Compiled
def guess(ids: Value, slots: Value, state: Value) -> list[Value]:
    """The record that is most likely each id's, or ABSENT, from the index alone."""
    [count], mask = ids.shape, _slot_mask(slots)
    return g.routine(_guess_one, [ids, slots, state], [((count,), g.INT64)], items=count, work=count * _MISS, mask=mask)


def _store_group(item: int, rows: Array, values: Array, words: Array, stamp: Array, _: Array, *, at: int) -> None:
    for i in range(item * _GROUP, min(item * _GROUP + _GROUP, len(rows))):
        if i + _AHEAD < len(rows):
            _prefetch_record(words, rows[i + _AHEAD], at + values.shape[1])
        row = rows[i]
        if row != ABSENT:
            words[row, STAMP] = stamp[0]
            for word in range(values.shape[1]):
                words[row, at + word] = values[i, word]


@Compiled
def store(rows: Value, values: Value, words: Value, stamp: Value, *, at: int) -> list[Value]:
    """Stamp those records, which are distinct or ABSENT, and set their words from `at` on."""
    [count] = rows.shape
    work = count * (_MISS // 4 + 8 * values.shape[1])
    return g.routine(
        _store_group, [rows, values, words, stamp], _NOTHING, items=ceil_div(count, _GROUP), work=work, at=at
    )


def _link_part(
    part: int, hashes: Array, first: Array, linked: Array, slots: Array, state: Array, _: Array,
    *, mask: int, parts: int,
) -> None:  # fmt: skip
    low, high, bits = len(slots) * part // parts, len(slots) * (part + 1) // parts, state[ROW_BITS]
    for i in range(len(hashes)):
        if i + _AHEAD < len(hashes):
            place = _home(hashes[i + _AHEAD], slots)
            if low <= place < high:
                prefetch(slots, place)
        place = _home(hashes[i], slots)
        if low <= place < high and not linked[i]:
            while place < high and slots[place] != 0:
                place = 0 if parts == 1 and place + 1 == high else place + 1
            if place < high:
                slots[place] = hashes[i] << bits & mask | first[0] + i + 1
                linked[i] = True


@Compiled
def link(ids: Value, first: Value, linked: Value, slots: Value, state: Value, *, parts: int) -> list[Value]:
    """Enter new ids, whose records are numbered from `first` on, unless they are `linked` already.

    Each of the `parts` of the index has one writer, which leaves out an id that would run over into the next.
    """
    hashes = _hash(ids ^ g.take_rows(state, g.constant([SALT], g.INT64)))
    arrays, work = [hashes, first, linked, slots, state], ids.shape[0] * _MISS // 4
    return g.routine(_link_part, arrays, _NOTHING, items=parts, work=work, mask=_slot_mask(slots), parts=parts)


def _close_up(item: int, words: Array, state: Array, given: Array, _: Array, *, needs_payload: bool) -> None:
    kept = 0
    for row in range(state[COUNT]):
        if given[0] - words[row, STAMP] & WORD_MASK < given[1] and (not needs_payload or words[row, PAYLOAD] != 0):
            if kept != row:
                for word in range(words.shape[1]):
                    words[kept, word] = words[row, word]
            kept += 1
    state[COUNT] = kept


@Compiled
def compact(words: Value, state: Value, given: Value, *, needs_payload: bool) -> list[Value]:
    """`given` is the present step and an age. Keep the records that are younger, and perhaps whose payload is not 0."""
    return g.routine(_close_up, [words, state, given], _NOTHING, needs_payload=needs_payload)


_NOTHING = [((1,), g.INT64)]
"""A routine needs an output, or it would be dropped."""
