"""Random requests, against a dictionary to which they are applied one by one, in order.

The engine runs queued work late and concurrently, so it must reach the same state out of order.
"""

import csv
import hashlib
import io
import json
import random
from dataclasses import dataclass, field
from functools import partial

import pytest

from indexer.catalog.edits import Edit
from indexer.catalog.images import Selection
from indexer.export.csv_writer import write_csv
from tests.support.engine import add_image, get_images_by_key, submit_batch
from tests.support.images import generate_jpeg

KEYS = ("x/1", "x/2", "y/1", "008", "8")
LABELS = ("cat", "dog", "sale")
NAMES = ("year", "city")


@dataclass
class ModelImage:
    seed: int
    labels: set = field(default_factory=set)
    metadata: dict = field(default_factory=dict)


def apply_row(model, row):
    """Apply a manifest row. With a `seed`, it was sent with a file."""
    if "seed" in row:
        model.setdefault(row["key"], ModelImage(0)).seed = row["seed"]
    if image := model.get(row["key"]):
        image.labels = set(row.get("labels", image.labels)) | set(row.get("added", ()))
        merged = image.metadata | row.get("metadata", {})
        image.metadata = {name: value for name, value in merged.items() if value is not None}


class ModelRun:
    def __init__(self, create_engine, rng):
        self.create_engine, self.rng = create_engine, rng
        self.engine = create_engine()
        self.engine.collections.configure_collection("c")
        self.log, self.cancelled_requests = [], {}
        self.exported_rows = []

    def build_model(self):
        model = {}
        for request in self.log:
            if request not in self.cancelled_requests.values():
                request(model)
        return model

    def log_rows(self, rows):
        self.log.append(lambda model: [apply_row(model, row) for row in rows])

    def generate_fields(self):
        rng = self.rng
        fields = {
            "labels": rng.sample(LABELS, rng.randrange(3)),
            "metadata": {rng.choice(NAMES): rng.choice([None, 1, 2, "a"])},
        }
        return {name: value for name, value in fields.items() if rng.random() < 0.6}

    def upload_image(self):
        key, seed, fields = self.rng.choice(KEYS), self.rng.randrange(3), self.generate_fields()
        row = {"key": key, "seed": seed, **fields}
        if "metadata" in fields:
            fields["metadata"] = {self.rng.choice(NAMES): "uploaded"}
            row["metadata"] = dict.fromkeys(NAMES) | fields["metadata"]
        add_image(self.engine, "c", seed, key=key, **fields)
        self.log_rows([row])

    def queue_batch(self):
        seeds = {key: self.rng.randrange(3) for key in self.rng.sample(KEYS, 2)}
        rows = [{"file": key, "key": key, **self.generate_fields()} for key in seeds]
        files = [(key, generate_jpeg(seed)) for key, seed in seeds.items()]
        self.log_rows([row | {"seed": seeds[row["key"]]} for row in rows])
        return submit_batch(self.engine, "c", files, rows)

    def cancel_batch(self):
        job = self.queue_batch()
        self.engine.jobs.cancel_job(job.id)
        self.cancelled_requests[job.id] = self.log[-1]

    def retry_batch(self):
        if self.cancelled_requests:
            job_id = self.rng.choice(list(self.cancelled_requests))
            self.engine.jobs.retry_job(job_id)
            del self.cancelled_requests[job_id]

    def queue_manifest(self):
        if rows := [{"key": key, **self.generate_fields()} for key in self.build_model()][:2]:
            submit_batch(self.engine, "c", [], rows)
            self.log_rows(rows)

    def edit_by_prefix(self):
        prefix, fields, label = (
            self.rng.choice("xy0"),
            self.generate_fields(),
            self.rng.choice(LABELS),
        )
        edit = Edit(add_labels=[label], **fields)
        self.engine.images.edit_images("c", select_prefix(prefix), edit)
        self.log_rows(
            [{"key": key, "added": [label], **fields} for key in KEYS if key.startswith(prefix)]
        )

    def delete_by_prefix(self):
        prefix = self.rng.choice(KEYS)[: self.rng.randint(1, 3)]
        keys = [key for key in KEYS if key.startswith(prefix)]
        expected_count = len(self.build_model().keys() & keys)
        assert self.engine.images.delete_images("c", select_prefix(prefix)) == expected_count
        self.log.append(lambda model: [model.pop(key, None) for key in keys])
        self.exported_rows = [row for key, row in self.list_exported_rows() if key not in keys]

    def export_images(self):
        output = io.StringIO(newline="")
        uuid = self.engine.collections.get_collection("c").uuid
        write_csv(partial(self.engine.images.iterate_images, "c"), uuid, output)
        self.exported_rows = list(csv.DictReader(io.StringIO(output.getvalue(), newline="")))

    def list_exported_rows(self):
        return [(row["key"].strip("\"'="), row) for row in self.exported_rows]

    def import_edited_export(self):
        """Add a label in one row, and drop leading zeros as a spreadsheet does."""
        if not self.exported_rows:
            return
        edited_key, _ = self.rng.choice(self.list_exported_rows())
        output = io.StringIO(newline="")
        writer = csv.DictWriter(output, self.exported_rows[0])
        writer.writeheader()
        label = f"imported{len(self.log)}"
        for key, row in self.list_exported_rows():
            labels = f"{row['labels']}|{label}" if key == edited_key else row["labels"]
            writer.writerow(row | {"key": key.lstrip("0"), "labels": labels})
        submit_batch(self.engine, "c", [], output.getvalue().encode())
        self.log_rows([{"key": edited_key, "added": [label]}])

    def verify_after_restart(self):
        """Run the queued jobs in a new engine, then continue with one that has no worker."""
        self.engine.close()
        with self.create_engine() as engine:
            engine.start_worker()
            for job in engine.jobs.list_jobs(limit=1000):
                engine.jobs.wait_for_job(job.id)
            stored = get_images_by_key(engine, "c")
        self.engine = self.create_engine()
        assert {
            key: (image.sha256, set(image.labels), image.metadata) for key, image in stored.items()
        } == {
            key: (
                hashlib.sha256(generate_jpeg(image.seed)).hexdigest(),
                image.labels,
                image.metadata,
            )
            for key, image in self.build_model().items()
        }


def select_prefix(prefix):
    return Selection(filter=json.dumps({"key": {"prefix": prefix}}))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_engine_agrees_with_serial_execution(open_engine, tmp_path, seed):
    rng = random.Random(seed)
    run = ModelRun(lambda: open_engine(tmp_path, processes=1), rng)
    steps = [
        run.upload_image,
        run.queue_batch,
        run.cancel_batch,
        run.retry_batch,
        run.queue_manifest,
        run.edit_by_prefix,
        run.delete_by_prefix,
        run.export_images,
        run.import_edited_export,
    ]
    try:
        for _ in range(5):
            for step in rng.choices(steps, k=25):
                step()
            run.verify_after_restart()
    finally:
        run.engine.close()
