"""The readers-writer lock."""

import threading

from indexer.index.locks import ReadWriteLock


def test_readers_hold_lock_concurrently_and_block_writer():
    lock, has_written = ReadWriteLock(), threading.Event()

    def run_writer():
        with lock.acquire_write():
            has_written.set()

    writer = threading.Thread(target=run_writer)
    with lock.acquire_read(), lock.acquire_read():
        writer.start()
        assert not has_written.wait(0.05)
    writer.join()

    assert has_written.is_set()
