"""An ordered thread map and a thread-safe memoization helper."""

import inspect
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any, ParamSpec, TypeVar
from weakref import proxy

from .cpu_count import CPU_COUNT

MAX_WORKERS = 4  # Each worker holds several frames in memory.

Item = TypeVar("Item")
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")


@contextmanager
def prefetch_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    max_workers: int = MAX_WORKERS,
    max_pending: int | None = None,
) -> Iterator[Iterator[Result]]:
    """Yield `function(item)` in the order of `items`, while worker threads process the following items.

    `items` is iterated on the calling thread, by default one item ahead for each worker. Set `max_pending`
    if producing items is the slow part: then up to that many wait, and each result is yielded once ready.
    Leaving the block cancels the items that have not started.
    """
    worker_count = max(1, min(CPU_COUNT, max_workers))
    executor = ThreadPoolExecutor(worker_count)

    def iterate_results() -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            while len(pending) > (max_pending or worker_count) or (
                max_pending and pending and pending[0].done()
            ):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield iterate_results()
    finally:
        executor.shutdown(cancel_futures=True)


def memoize(
    function: Callable[Parameters, Result], max_size: int, key: Callable[..., Hashable] | None = None
) -> Callable[Parameters, Result]:
    """Return `function` with a least-recently-used cache of `max_size` results.

    A thread that requests a result under computation waits for it. Exceptions are not cached. `key` maps
    the positional arguments to the cache key. A bound method is held weakly.
    """
    compute: Callable[..., Result] = bind_weakly(function) if inspect.ismethod(function) else function
    entries: OrderedDict[Hashable, tuple[Lock, list[Result]]] = OrderedDict()
    entries_lock = Lock()

    def get_result(*arguments: Any) -> Result:
        entry_key = key(*arguments) if key else arguments
        with entries_lock:
            lock, results = entries.setdefault(entry_key, (Lock(), []))
            entries.move_to_end(entry_key)
            if len(entries) > max_size:
                entries.popitem(last=False)
        with lock:
            if not results:
                results.append(compute(*arguments))
        return results[0]

    return get_result  # type: ignore[return-value]


def bind_weakly(method: Callable[..., Result]) -> Callable[..., Result]:
    """Return `method` without a strong reference to its object, so that the object can store it.

    A reference cycle would keep the object's frames in memory until a full garbage collection.
    """
    return partial(method.__func__, proxy(method.__self__))  # type: ignore[attr-defined]
