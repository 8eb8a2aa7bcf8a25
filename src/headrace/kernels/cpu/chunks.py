"""The terms of a matmul, taken a cacheful at a time."""

from collections.abc import Sequence

from headrace.kernels.cpu.lookahead import Lookahead, streams
from headrace.kernels.expressions import Expr
from headrace.kernels.group import Range, coordinates, points
from headrace.kernels.nests import decode
from headrace.kernels.statements import Block, Loop, let
from headrace.kernels.target import Target
from headrace.sizes import Bindings, Size, Symbol, ceil_div, largest, smallest

CHUNK, _RUN = Symbol("chunk"), Symbol("run")


class Chunks:
    """Cuts a reduction into chunks of at most `depth` terms: several runs of its last range, or part of one."""

    def __init__(self, reduced: Sequence[Range], depth: int) -> None:
        *self.outer, self.last = reduced
        self._depth = depth
        pieces = largest(ceil_div(self.last.extent, depth), 1)
        self.length = ceil_div(self.last.extent, pieces)
        runs = depth // largest(self.length, 1)
        self.runs = smallest(runs, points(self.outer))
        self.count = pieces * largest(ceil_div(points(self.outer), runs), 1)

        shortest = self.last.extent - (pieces - 1) * self.length
        self.shortest_run = shortest if isinstance(shortest, int) else 0

        chunk = 0 if self.count == 1 else CHUNK
        self.bounds: list[tuple[Symbol, Size]] = []
        self.first_run = self._named("first_run", chunk // pieces * runs if self.outer else 0)
        self.run_stop = self._named("run_stop", smallest(self.first_run + runs, points(self.outer)))
        self.start = self._named("first_term", chunk % pieces * self.length)
        self.stop = self._named("term_stop", smallest(self.start + self.length, self.last.extent))

    def _named(self, name: str, size: Size) -> Size:
        if isinstance(size, int):
            return size
        self.bounds.append((Symbol(name), size))
        return Symbol(name)

    @property
    def position(self) -> Size:
        """Where the term in hand lies in its chunk."""
        run = _RUN - self.first_run if self.outer else 0
        return run * self.length + self.last.symbol - self.start

    @property
    def first(self) -> Size:
        """How many terms come before the chunk."""
        return self.first_run * self.last.extent + self.start

    @property
    def goes_on(self) -> Size:
        """1 if another chunk follows, and otherwise 0."""
        return 0 if self.count == 1 else smallest(self.count - 1 - CHUNK, 1)

    @property
    def size(self) -> Size:
        return (self.run_stop - self.first_run) * (self.stop - self.start)

    def following(self, factor: Expr, along: Range, start: Bindings, length: int, target: Target) -> Lookahead:
        """Of a factor that has a run `along` some range for each term: the next chunk, or after the last the first."""
        term, reduced = Range.named("term_ahead", self._depth), [*self.outer, self.last]
        at = {**start, **coordinates((self.first + self.size) * self.goes_on + term.symbol, reduced)}
        return Lookahead(streams([factor], along, reduced, target), [term], at, along, length)

    def each_chunk(self, body: Block) -> Block:
        body = [*(let(*bound) for bound in self.bounds), *body]
        return body if self.count == 1 else [Loop(CHUNK, 0, self.count, body)]

    def left_over(self, count: Size, together: int) -> Size:
        """Of `count` terms, which are whole runs, when they are taken so many `together`."""
        return 0 if self.length % together == self.last.extent % together == 0 else count % together

    def each_term(self, body: Block) -> Block:
        return self.each_run([Loop(self.last.symbol, self.start, self.stop, body)])

    def each_run(self, body: Block) -> Block:
        return [Loop(_RUN, self.first_run, self.run_stop, [*decode(_RUN, self.outer), *body])] if self.outer else body
