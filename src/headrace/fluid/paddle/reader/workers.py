"""Readers that work ahead in threads or processes. A worker's error is raised in the consumer."""

import multiprocessing
import pickle
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from headrace.fluid.paddle.reader.decorator import Reader, check_readers
from headrace.fluid.prefetch import Prefetch


def _read_ahead(reader: Reader, size: int) -> Generator[Any, None, None]:
    with closing(Prefetch(reader, size)) as samples:
        yield from samples


def buffered(reader: Reader, size: int) -> Reader:
    """The same samples, with up to `size` of them read ahead by a thread.

    Unlike Fluid, an error in the reader is raised in the consumer, which would otherwise hang.
    """
    check_readers(reader)
    return lambda: _read_ahead(reader, size)


def xmap_readers(
    mapper: Callable[[Any], Any], reader: Reader, process_num: int, buffer_size: int, order: bool = False
) -> Reader:
    """`mapper` of each sample, computed ahead by `process_num` threads. The order is kept, whatever `order` says.

    Unlike Fluid, it keeps the reader's order even without `order`, so that runs can be repeated. An error in a worker
    is raised in the consumer, which would otherwise hang.
    """
    check_readers(reader)

    def read() -> Iterator[Any]:
        pool = ThreadPoolExecutor(process_num, thread_name_prefix="headrace-mapper")
        results = _read_ahead(lambda: (pool.submit(mapper, each) for each in reader()), max(buffer_size, process_num))
        try:
            with closing(results):
                for result in results:
                    yield result.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return read


def _portable(error: BaseException) -> BaseException:
    """`error`, or its text if it would not survive the way to another process."""
    try:
        return pickle.loads(pickle.dumps(error))  # type: ignore[no-any-return]
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class _ProcessEnd:
    """A worker's last message."""

    error: BaseException | None = None
    traceback: str = ""


def _send_samples(reader: Reader, pipe: Connection, inherited: Iterable[Connection]) -> None:
    for each in inherited:  # so that sending fails, and this process ends, once the consumer is gone
        each.close()
    end = _ProcessEnd()
    try:
        for sample in reader():
            pipe.send(sample)
    except BaseException as error:
        end = _ProcessEnd(_portable(error), traceback.format_exc())
    with suppress(OSError):
        pipe.send(end)


def multiprocess_reader(readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000) -> Reader:
    """The samples of all the readers as they arrive, each from a forked process. The options have no effect.

    Unlike Fluid, which by default sends JSON and so turns tuples into lists, samples arrive as they were made. An error
    in a worker is raised in the consumer, which would otherwise hang.
    """
    check_readers(*readers)

    def read() -> Iterator[Any]:
        context = multiprocessing.get_context("fork")  # readers are closures, which cannot be pickled
        workers: dict[Any, Any] = {}
        try:
            for reader in readers:
                receiver, sender = context.Pipe(duplex=False)
                worker = context.Process(target=_send_samples, args=(reader, sender, [*workers, receiver]), daemon=True)
                with sender:
                    worker.start()
                workers[receiver] = worker
            yield from _receive_samples(workers)
        finally:
            for receiver, worker in workers.items():
                worker.kill()
                worker.join()
                receiver.close()

    return read


def _receive_samples(workers: dict[Any, Any]) -> Iterator[Any]:
    running = dict(workers)
    while running:
        ready: list[Any] = wait(running)
        for pipe in ready:
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                running[pipe].join(timeout=1)
                raise RuntimeError(f"a reader's process died, with exit code {running[pipe].exitcode}") from None
            if not isinstance(message, _ProcessEnd):
                yield message
            elif message.error is not None:
                raise message.error from RuntimeError(f"in a reader's process:\n{message.traceback}")
            else:
                del running[pipe]
