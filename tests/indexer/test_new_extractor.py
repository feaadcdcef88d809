"""A new descriptor needs its own package and one registry entry, and no other change."""

import io

import numpy as np
import pytest

from app.cli.collections import configure_collection
from descriptors import registry
from indexer.catalog.images import Selection
from indexer.maintenance.store_check import check_store
from tests.support.engine import add_image, search_collection
from tests.support.images import encode_image, generate_image
from tests.support.toy_extractor import HistogramExtractor


@pytest.mark.slow
def test_registered_extractor_is_configured_searched_checked_and_exported(
    open_engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(registry, "EXTRACTORS", [*registry.EXTRACTORS, HistogramExtractor()])
    rgb = generate_image(1, 64, 48)
    # Shuffling the values changes everything except their histogram.
    shuffled = np.random.default_rng(0).permutation(rgb.ravel()).reshape(rgb.shape)
    with open_engine(tmp_path, processes=1) as engine:
        engine.start_worker()
        engine.uploads.add_image("c", io.BytesIO(encode_image(rgb, "PNG")), "a.png", key="before")

        job = engine.collections.configure_collection("c", {"histogram": "default"}).job
        assert engine.jobs.wait_for_job(job.id).state == "done"
        add_image(engine, "c", 2, key="after")

        hits = search_collection(engine, "c", encode_image(shuffled, "PNG"), mode="similar").hits
        assert [hit.image.key for hit in hits] == ["before", "after"]
        assert hits[0].distance == 0
        assert engine.exporter.export_vectors("c", Selection())["histogram"].shape == (2, 16)
        assert check_store(engine.settings, repair=False).findings == []


def test_registered_extractor_is_a_setting_of_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry, "EXTRACTORS", [*registry.EXTRACTORS, HistogramExtractor()])

    configure_collection(assignments=["histogram=default"], data_directory=tmp_path)

    header, row = capsys.readouterr().out.splitlines()
    assert row[header.index("Histogram") :].startswith("default")
