import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.engine import add_image, search_keys
from tests.support.images import generate_jpeg


def test_uploads_and_searches_do_not_wait_for_each_others_decoders(open_engine, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor(2) as executor, open_engine(tmp_path / "store", processes=1) as engine:

        def run_while_blocked(pool, function, *args, **options):
            blocked_call = executor.submit(pool.run_function, Path.read_bytes, fifo)
            with fifo.open("wb"):  # Returns once the pool's only process has opened the FIFO.
                result = executor.submit(function, engine, "c", *args, **options).result(300)
            blocked_call.result()
            return result

        assert run_while_blocked(engine.query_pool, add_image, 1, key="a").key == "a"
        assert run_while_blocked(engine.upload_pool, search_keys, generate_jpeg(1)) == ["a"]
