"""Commands on the store of a running server, whose responses are the oracle for `--json`."""

import csv
import json
import zipfile

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from descriptors import cmed
from descriptors.decoding import open_image
from tests.support.images import encode_image, generate_image

CONTROL_CHARACTER_NAME = "[red]x\x1b]0;title\x07\x9b\u202e"


@pytest.fixture(scope="module")
def invoke_cli(server):
    environment = {
        name: value for name, value in server.environment.items() if name.startswith("PICTRACE_")
    }
    environment["PICTRACE_DATA"] = str(server.data)

    def invoke_cli(*arguments, exit_code=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=environment)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_cli


@pytest.fixture
def run_command(invoke_cli, collection):
    """Like `invoke_cli`, but in the test's own collection."""

    def run_command(*arguments, exit_code=0):
        return invoke_cli(*arguments, "--collection", collection, exit_code=exit_code)

    return run_command


@pytest.fixture
def album(tmp_path):
    for seed, name in enumerate(("a.jpg", "sea/b.jpg", "sea/c.jpg", "town/d.jpg")):
        path = tmp_path / "album" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image(generate_image(seed)))
    return tmp_path / "album"


def parse_stdout(result):
    return json.loads(result.stdout)


def list_images(run_command):
    return parse_stdout(run_command("list", "--json"))["images"]


def get_labels_by_key(run_command):
    return {image["key"]: image["labels"] for image in list_images(run_command)}


def test_ingest_reports_every_file(run_command, album):
    (album / "broken.jpg").write_bytes(encode_image(generate_image(9))[:200])
    (album / "Thumbs.db").write_bytes(b"x")
    (album / "a.xmp").write_text("x")

    result = run_command("ingest", album, "--name", "trip", "--exclude", "*.xmp", exit_code=3)

    assert "Of 7 files, 4 succeeded, 2 skipped, 1 failed" in result.stdout
    assert "Skipped 2 (excluded)" in result.stdout
    assert result.stderr.startswith("Failed: broken.jpg: ")
    assert "trip/sea/b.jpg" in get_labels_by_key(run_command)
    assert parse_stdout(run_command("ingest", album, "--json")) is None


def test_ingest_labels_by_manifest_and_by_subdirectory(run_command, album, tmp_path):
    manifest = tmp_path / "labels.csv"
    manifest.write_text("file,labels\nsea/b.jpg,boat|blue\n")

    run_command("ingest", album, "--manifest", manifest)
    run_command("ingest", album, "--label-by-folder")

    assert get_labels_by_key(run_command) == {
        "album/a.jpg": [],
        "album/sea/b.jpg": ["boat", "blue"],
        "album/sea/c.jpg": ["sea"],
        "album/town/d.jpg": ["town"],
    }


def test_manifest_assigns_keys_to_files_and_archive_members(run_command, album, tmp_path):
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.write(album / "sea/b.jpg", "b.jpg")
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("file,key,labels\na.jpg,007,x\nb.jpg,008,y\n")

    run_command("ingest", album / "a.jpg", tmp_path / "more.zip", "--manifest", manifest)

    assert get_labels_by_key(run_command) == {"007": ["x"], "008": ["y"]}


def test_invalid_manifest_or_path_adds_nothing(run_command, album, tmp_path):
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("color\nred\n")

    run_command("ingest", album, "--manifest", manifest, exit_code=2)

    assert "No such file" in run_command("ingest", album, tmp_path / "typo", exit_code=2).stderr
    assert "no collection" in run_command("list", exit_code=2).stderr


def test_json_output_equals_api_response(
    run_command, invoke_cli, server, collection, album, tmp_path
):
    crop = tmp_path / "crop.jpg"
    crop.write_bytes(encode_image(generate_image(1)[40:220, 60:300]))
    source = album / "sea/b.jpg"
    collection_path = f"/collections/{collection}"

    job = parse_stdout(run_command("ingest", album, "--json"))
    result = parse_stdout(run_command("search", crop, "--json"))
    comparison = parse_stdout(run_command("compare", crop, source, "--json"))

    assert result == server.search(collection, crop.read_bytes())
    assert result["hits"][0]["image"]["key"] == "album/sea/b.jpg"
    assert job == server.request_json("GET", f"/jobs/{job['id']}")
    files = {"a": crop.read_bytes(), "b": source.read_bytes()}
    assert comparison == server.request_json("POST", "/compare", files=files)
    for arguments, path in {
        ("list", "--limit", 3): f"{collection_path}/images?limit=3",
        ("labels",): f"{collection_path}/labels",
        ("jobs",): f"/jobs?collection={collection}",
        ("jobs", "items", job["id"]): f"/jobs/{job['id']}/items",
        ("collections", "configure"): collection_path,
    }.items():
        assert parse_stdout(run_command(*arguments, "--json")) == server.request_json("GET", path)
    collections = parse_stdout(invoke_cli("collections", "--json"))
    assert collections == server.request_json("GET", "/collections")


def test_search_prints_one_line_per_query_despite_invalid_query(run_command, album, tmp_path):
    unrelated = tmp_path / "unrelated.jpg"
    unrelated.write_bytes(encode_image(generate_image(77)))
    invalid = tmp_path / "text.jpg"
    invalid.write_text("not an image")
    run_command("ingest", album)

    queries = album / "a.jpg", invalid, unrelated
    result = run_command("search", *queries, "--mode", "match", "--json", exit_code=3)

    lines = map(json.loads, result.stdout.splitlines())
    outcomes = [line.get("verdict", line.get("code")) for line in lines]
    assert outcomes == ["match", "not_a_picture", "no_match"]
    result = run_command("search", "--key", "album/a.jpg", "--mode", "match", exit_code=1)
    assert "No match" in result.stdout
    table = run_command("search", "--key", "album/a.jpg", "--prefix", "album/town/").stdout
    assert "album/town/d.jpg" in table
    assert "album/sea" not in table


def test_edit_and_delete_require_explicit_selection(run_command, album):
    run_command("ingest", album)
    for arguments in (
        ("delete",),
        ("delete", "--prefix", "", "--yes"),
        ("delete", "--filter", "{}", "--yes"),
        ("delete", "--prefix", "album/"),
        ("delete", "album/a.jpg", "album/typo.jpg"),
        ("edit", "--label", "x"),
    ):
        assert len(run_command(*arguments, exit_code=2).stderr.splitlines()) == 1
    run_command("delete", "--labelled", "", "--yes", exit_code=1)

    result = run_command("edit", "--prefix", "album/sea/", "--label", "x", "--json")
    assert parse_stdout(result) == {"edited": 2}
    run_command("edit", "album/sea/c.jpg", "--label", "")
    run_command("delete", "--labelled", "x", "--yes")
    run_command("delete", "album/a.jpg")

    assert get_labels_by_key(run_command) == {"album/sea/c.jpg": [], "album/town/d.jpg": []}
    assert (album / "a.jpg").exists()


def test_output_escapes_control_characters_and_ignores_markup(run_command, album):
    (album / "a.jpg").rename(album / f"{CONTROL_CHARACTER_NAME}\n.jpg")
    (album / f"{CONTROL_CHARACTER_NAME}.png").write_text("not an image")
    ingest_result = run_command("ingest", album, exit_code=3)
    run_command("edit", "--prefix", "album/", "--label", CONTROL_CHARACTER_NAME)

    for result in (
        ingest_result,
        run_command("list"),
        run_command("labels"),
        run_command("search", "--key", CONTROL_CHARACTER_NAME, exit_code=2),
        run_command("list", "--json"),
        run_command("list", f"--{CONTROL_CHARACTER_NAME}", exit_code=2),
    ):
        assert "[red]x" in result.output
        assert all(line.isprintable() for line in result.output.split("\n"))


@pytest.mark.parametrize("file_name", ["catalog.csv", "catalog.jsonl"])
def test_export_applies_only_edits_to_its_own_collection(run_command, album, tmp_path, file_name):
    def get_annotations():
        return [(image["labels"], image["metadata"]) for image in list_images(run_command)]

    path = tmp_path / file_name
    run_command("ingest", album)
    metadata = '{"code": "007", "city": "Oslo", "year": 1999}'
    run_command("edit", "album/a.jpg", "--label", "=été", "--metadata", metadata)
    run_command("export", path)
    run_command("export", path)
    run_command("edit", "album/a.jpg", "--label", "changed", "--metadata", '{"year": 1}')
    path.write_bytes(path.read_bytes().replace(b"Oslo", b"Rome"))
    run_command("ingest", "--manifest", path)

    assert (["changed"], {"code": "007", "city": "Rome", "year": 1}) in get_annotations()


def test_exported_vectors_align_with_csv_rows(run_command, album, tmp_path):
    run_command("ingest", album)

    result = run_command("export", "--prefix", "album/sea/", "--vectors", tmp_path / "vectors.npz")

    assert result.stdout_bytes.startswith(b"\xef\xbb\xbfkey,")
    rows = list(csv.DictReader(result.stdout_bytes.decode("utf-8-sig").splitlines()))
    assert len(rows) == 2
    with np.load(tmp_path / "vectors.npz") as arrays:
        assert arrays["id"].tolist() == [int(row["id (read-only)"]) for row in rows]
        for row, vector in zip(rows, arrays["cmed"], strict=True):
            with open_image(album.parent / row["key"]) as reader:
                expected = cmed.compute_cmed(reader.read_page(1, 1000).rgb, cmed.PRESETS["tuned"])
            np.testing.assert_allclose(vector, expected, atol=1e-4)


@pytest.mark.parametrize("arguments", [("budget.csv",), ("a.json",), ("--vectors", "a.npz")])
def test_export_overwrites_unrelated_file_only_on_request(run_command, album, tmp_path, arguments):
    *options, path = *arguments[:-1], tmp_path / arguments[-1]
    path.write_text("key,labels,cost\nrent,home,900\n")
    run_command("ingest", album)

    run_command("export", *options, path, exit_code=2)
    assert b"rent,home" in path.read_bytes()

    run_command("export", *options, path, "--overwrite")
    run_command("export", *options, path)
    assert b"rent,home" not in path.read_bytes()


def test_export_does_not_overwrite_image(run_command, album):
    expected = (album / "a.jpg").read_bytes()
    run_command("ingest", album)

    run_command("export", album / "a.jpg", exit_code=2)

    assert (album / "a.jpg").read_bytes() == expected


def test_duplicates_finds_and_dismisses_group(run_command, server, collection, album):
    (album / "small.jpg").write_bytes(encode_image(generate_image(0), quality=40))
    run_command("ingest", album)

    page = parse_stdout(run_command("duplicates", "--json"))

    assert page == server.request_json("GET", f"/collections/{collection}/duplicates")
    (group,) = page["groups"]
    assert {image["key"] for image in group["images"]} == {"album/a.jpg", "album/small.jpg"}
    assert "a copy of" in run_command("duplicates", "--show").stdout
    image_ids = ",".join(str(image["id"]) for image in group["images"])
    run_command("duplicates", "--not-duplicates", image_ids)
    run_command("duplicates", exit_code=1)
    assert len(parse_stdout(run_command("duplicates", "--dismissals", "--json"))["dismissals"]) == 1
    assert "a copy of" in run_command("duplicates", "--undo-dismissal", image_ids).stdout
    run_command("duplicates", "--show", "--level", "exact", exit_code=1)


def test_train_and_classify(run_command, server, collection, tmp_path):
    tints = [("red", (1, 0.2, 0.2)), ("blue", (0.2, 0.2, 1))]
    for seed in range(12):
        label, tint = tints[seed % 2]
        path = tmp_path / "dataset" / label / f"{seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image((generate_image(seed, 96, 96) * tint).astype(np.uint8)))
    run_command("ingest", tmp_path / "dataset", "--label-by-folder")
    assert "no classifier" in run_command("classify", path, exit_code=2).stderr
    assert "slots must be" in run_command("train", "--slots", 0, exit_code=2).stderr

    preset = '{"side": 64, "words": 8}'
    report = parse_stdout(run_command("train", "--preset", preset, "--slots", 4, "--json"))
    prediction = parse_stdout(run_command("classify", path, "--json"))

    collection_path = f"/collections/{collection}"
    assert report == server.request_json("GET", f"{collection_path}/classifier")
    files = {"file": path.read_bytes()}
    assert prediction == server.request_json("POST", f"{collection_path}/classify", files=files)
    assert prediction["labels"] == ["blue"]
    assert "Precision" in run_command("train", "--show").stdout


def test_collections_configure_and_delete(run_command, invoke_cli, collection, album):
    run_command("ingest", album)
    result = run_command("collections", "configure", "--cmed", '{"dpeth": 2}', exit_code=2)
    assert "dpeth" in result.stderr

    reply = parse_stdout(run_command("collections", "configure", "--cmed", "paper", "--json"))

    assert (reply["cmed"], reply["job"]["state"], reply["images"]) == ("paper", "done", 4)
    row = run_command("collections", "configure", "--semantic", "off").stdout.splitlines()[1]
    assert row.split() == [collection, "4", "paper", "steered", "off", "none"]
    assert "--yes" in invoke_cli("collections", "delete", collection, exit_code=2).stderr
    invoke_cli("collections", "delete", collection, "--yes")
    run_command("list", exit_code=2)
