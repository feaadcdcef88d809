"""`pictrace evaluate` on small directories. The protocols have their own tests."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from app.cli.main import cli
from descriptors import cmed
from tests.support.images import generate_image
from tests.support.textures import save_image

TINTS_BY_LABEL = {"red $\\oops$": (1, 0.15, 0.15), "<b>blue 青": (0.15, 0.15, 1)}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for label_index, (label, tint) in enumerate(TINTS_BY_LABEL.items()):
        for seed in range(8 * label_index, 8 * label_index + 8):
            rgb = (generate_image(seed, 200, 150) * np.array(tint)).astype(np.uint8)
            save_image(directory / label / f"{seed}.jpg", rgb)
    return directory


def run_evaluate(*arguments, expected_exit_code=0):
    command = ["evaluate", *map(str, arguments)]
    result = CliRunner().invoke(cli, command, env={"PICTRACE_PROCESSES": "1"})
    assert result.exit_code == expected_exit_code, result.output
    return result


def assert_keys(json_object, expected):
    assert list(json_object) == expected.split()


@pytest.mark.slow
def test_repeated_options_give_one_named_row_per_combination(directory, tmp_path):
    options = "--preset", "all", "--distance", "ls", "--distance", "l2", "--at", 4
    output = run_evaluate("similar", directory, *options, "--report", tmp_path).stdout

    metrics = json.loads((tmp_path / "figures.json").read_text())["similar"]
    results = metrics["results"]
    names = [result["name"] for result in results]
    assert names == [f"{preset} {distance}" for preset in cmed.PRESETS for distance in ("ls", "l2")]
    for result in results:
        assert re.search(rf"{result['name']} +{100 * result['precision']:.2f} ", output)
    assert results[0]["precision"] > 0.9
    assert_keys(metrics, "pictures unreadable queries at results")
    assert_keys(results[0], "name precision recall anmrr mean_average_precision source_first curve")
    assert_keys(results[0]["curve"][0], "retrieved precision recall")


@pytest.mark.slow
def test_rankings_are_columns_of_one_table_per_metric(directory, tmp_path):
    options = "--ranking", "votes", "--ranking", "verified", "--views", "windows", "--queries", 2
    alphas = "--alpha", 0.2, "--alpha", 0.5  # Neither ranking depends on alpha.
    output = run_evaluate("match", directory, *options, *alphas, "--report", tmp_path).stdout

    assert re.search(r"Mean rank\nView +votes +verified\n *100% +1.00 +1.00\n", output)
    assert re.search(r"False matches, %\nView +verified\n", output)
    assert Image.open(tmp_path / "rank-window.png").width > 500


@pytest.mark.slow
def test_report_is_self_contained_and_escapes_labels(directory, tmp_path):
    options = "--preset", '{"side": 64, "words": 8}', "--slots", 4, "--slots", 8, "--json"
    result = run_evaluate("labels", directory, *options, "--report", tmp_path / "<b>report")

    metrics = json.loads(result.stdout)
    assert [variant["name"] for variant in metrics["results"]] == ["slots=4", "slots=8"]
    assert metrics["results"][0]["accuracy"] == 1
    assert_keys(metrics, "training testing unreadable left_out results")
    split = metrics["results"][0]["splits"][0]
    assert_keys(split, "accuracy mean_average_precision mean_confidence unsure labels confusion")
    page = (tmp_path / "<b>report" / "index.html").read_text()
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"]
    assert "<b>" not in page
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.slow
def test_unlabeled_directory_runs_only_the_match_evaluation(directory):
    result = run_evaluate(next(directory.iterdir()), "--json")

    metrics = json.loads(result.stdout)
    assert_keys(metrics, "match")
    assert_keys(metrics["match"], "pictures unreadable queries results")
    row = metrics["match"]["results"][0]["rows"][0]
    assert_keys(row, "view mean_rank first misses false_matches")
    assert_keys(row["view"], "name window turn zoom mirror relight tilt edit")
    assert "no labeled images" in result.stderr


@pytest.mark.slow
def test_light_reports_each_invariant_count(tmp_path):
    for name in "img1.jpg", "img2.jpg":
        save_image(tmp_path / name, generate_image(0))
    np.savetxt(tmp_path / "H1to2p", np.eye(3))

    output = run_evaluate("light", tmp_path, "--json", "--report", tmp_path / "report").stdout

    results = json.loads(output)["results"]
    assert [result["invariants"] for result in results] == [9, 8, 7]
    (pair,) = results[0]["pairs"]
    assert_keys(pair, "picture points repeated correct")
    assert (pair["picture"], pair["correct"]) == ("img2.jpg", 1)
    assert (tmp_path / "report" / "light.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("similar", "--preset", "best"), "tuned, paper"),
        (("similar", "--preset", '{"depth": 99}'), "depth must be"),
        (("match", "--alpha", 2), "--alpha"),
        (("match", "--preset", '{"kind": "differential", "invariants": 3}'), "9, 8 or 7"),
        (("labels", "--representation", "spm", "--sweep", "alpha"), "representation 'ssm'"),
        (("light",), "not a sequence"),
    ],
)
def test_invalid_arguments_exit_with_a_message(directory, arguments, message):
    assert message in run_evaluate(*arguments, directory, expected_exit_code=2).stderr
