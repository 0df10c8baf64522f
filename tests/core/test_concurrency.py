import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from vidseg.core.concurrency import memoize, prefetch_map


def test_prefetch_map_yields_results_and_exceptions_in_input_order():
    def process_frame(frame):
        time.sleep(0.01 * (frame % 3 == 0))
        return 1 / (5 - frame)

    received = []
    with pytest.raises(ZeroDivisionError), prefetch_map(process_frame, range(100)) as results:
        for result in results:
            received.append(result)
    assert received == [1 / divisor for divisor in range(5, 0, -1)]


def test_prefetch_map_cancels_pending_items_on_exit():
    processed_items = []
    with prefetch_map(processed_items.append, range(100), max_workers=2) as results:
        next(results)
    assert len(processed_items) <= 3


def test_memoize_gives_waiting_thread_no_partial_result_after_exception():
    has_started, calls = threading.Event(), []

    def compute_mattes(frame):
        calls.append(frame)
        mattes = {1: "first object"}
        if len(calls) == 1:
            has_started.set()
            time.sleep(0.05)
            raise MemoryError
        return mattes | {2: "second object"}

    memoized = memoize(compute_mattes, 2)
    with ThreadPoolExecutor(1) as executor:
        failing_call = executor.submit(memoized, 7)
        has_started.wait()
        assert memoized(7) == {1: "first object", 2: "second object"}
    assert isinstance(failing_call.exception(), MemoryError) and calls == [7, 7]


def test_memoize_computes_each_result_once_until_evicted():
    computed_frames = []

    def process_frame(frame):
        time.sleep(0.02)
        computed_frames.append(frame)
        return -frame

    memoized = memoize(process_frame, 2)
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(memoized, [1, 1, 1, 1])) == [-1] * 4
    assert [memoized(2), memoized(1), memoized(3), memoized(2)] == [-2, -1, -3, -2]
    assert computed_frames == [1, 2, 3, 2]
