"""The classification protocol."""

from dataclasses import replace
from itertools import combinations

import pytest

from indexer.errors import InvalidRequestError
from indexer.evaluation.labels_protocol import (
    build_alpha_variants,
    build_representation_variants,
    build_slot_variants,
    evaluate_labeling,
)
from tests.support.textures import (
    FAST_TRAINING_OPTIONS,
    TEXTURE_CLASSES,
    generate_texture,
    save_image,
)

FAST_VARIANTS = {"fast": FAST_TRAINING_OPTIONS}


def write_class_directories(directory, images_per_label):
    for label in TEXTURE_CLASSES:
        for seed in range(images_per_label):
            save_image(directory / label / f"{seed}.png", generate_texture([label], seed))


@pytest.mark.slow
def test_variants_share_one_extraction_per_image(tmp_path, pool, monkeypatch):
    write_class_directories(tmp_path, images_per_label=10)
    save_image(tmp_path / "rare" / "0.png", generate_texture(TEXTURE_CLASSES, 0))
    (tmp_path / "bars" / "notes.txt").write_text("not an image")
    (tmp_path / "bars" / ".DS_Store").write_text("excluded by default")
    base = replace(FAST_TRAINING_OPTIONS, cost=4, colour=False)
    variants = (
        build_representation_variants(base) | build_alpha_variants(base) | build_slot_variants(base)
    )
    fractions, function_names = [], []
    run_function = pool.run_function

    def record_call(function, *args, **options):
        function_names.append(function.__name__)
        return run_function(function, *args, **options)

    monkeypatch.setattr(pool, "run_function", record_call)

    evaluation = evaluate_labeling(tmp_path, variants, pool, fractions.append, images_per_label=4)

    assert (evaluation.training_count, evaluation.test_count) == (12, 18)
    assert (evaluation.unreadable_count, evaluation.excluded_labels) == (1, ("rare",))
    assert function_names.count("_encode_file") == 30
    assert [result.name for result in evaluation.results] == list(variants)
    assert evaluation.results[0].splits[0].confusion == ((6, 0, 0), (0, 6, 0), (0, 0, 6))
    assert min(result.mean_average_precision for result in evaluation.results) > 0.9
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.slow
def test_multilabel_manifest_gives_reproducible_results(tmp_path, pool):
    lines = ["file,labels"]
    for labels in [*combinations(TEXTURE_CLASSES, 1), *combinations(TEXTURE_CLASSES, 2)]:
        for seed in range(6):
            name = f"images/{len(lines)}.png"
            save_image(tmp_path / name, generate_texture(labels, seed))
            lines.append(f"{name},{'|'.join(labels)}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))

    first, second = (
        evaluate_labeling(tmp_path, FAST_VARIANTS, pool, lambda _: None, seed=3, split_count=2)
        for _ in range(2)
    )

    assert first == second
    assert (first.training_count, first.test_count) == (18, 18)
    (result,) = first.results
    assert result.splits[0] != result.splits[1]
    assert result.mean_average_precision > 0.9


@pytest.mark.parametrize(
    ("images_per_label", "message"), [(0, "subdirectory"), (5, "at least 6 images each")]
)
def test_too_few_images_raise_an_error(tmp_path, pool, images_per_label, message):
    write_class_directories(tmp_path, images_per_label)

    with pytest.raises(InvalidRequestError, match=message):
        evaluate_labeling(tmp_path, FAST_VARIANTS, pool, lambda _: None)
