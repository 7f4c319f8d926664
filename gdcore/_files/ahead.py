"""Work on later items while the caller deals with earlier ones."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

MOST_THREADS = 12  # each holds a few copies of its item


def working_ahead[T, R](
    work: Callable[[T], R], items: Iterator[T], n_threads: int
) -> Generator[tuple[T, Callable[[], R]]]:
    """Each item in order, with a function that gives its result. An error waits for that call."""
    first = list(islice(items, 2))
    is_alone, items = n_threads == 1 or len(first) < 2, chain(iter(first), items)
    del first
    if is_alone:
        yield from ((item, partial(work, item)) for item in items)
        return
    n_threads, pending = min(n_threads, MOST_THREADS), deque[tuple[T, Callable[[], R]]]()
    pool = ThreadPoolExecutor(n_threads)
    try:
        for item in items:
            try:
                pending.append((item, pool.submit(work, item).result))
            except RuntimeError:  # no thread could be started
                pending.append((item, partial(work, item)))
            if len(pending) > n_threads:
                yield pending.popleft()
        yield from pending
    finally:
        pool.shutdown(cancel_futures=True)
