"""The manual's examples, run as they are written."""

import os
import re
import shlex
import subprocess
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from indexer.settings import Settings
from tests.support.images import encode_image, generate_image, generate_jpeg

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text().replace("\\\n", "")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_example(server, tmp_path, monkeypatch):
    """Runs a code block in a home directory that has the examples' files, beside a server."""
    for seed in range(12):
        path = tmp_path / "Pictures" / ("coast", "alps")[seed % 2] / f"{seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generate_jpeg(seed))
    (tmp_path / "cat.jpg").write_bytes(generate_jpeg(0))
    for name in ("crop.jpg", "photo.jpg", "phone-photo.jpg"):
        (tmp_path / name).write_bytes(encode_image(generate_image(0, 200, 150)[20:, 30:]))
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("1.jpg", generate_jpeg(1))
    (tmp_path / ".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
    monkeypatch.chdir(tmp_path)
    settings = {k: v for k, v in server.environment.items() if k.startswith("PICTRACE_")}
    for name, value in (settings | {"PICTRACE_DATA": server.data, "HOME": tmp_path}).items():
        monkeypatch.setenv(name, str(value))

    def run_block(block):
        """Return the last output. Each line waits for the jobs of the previous one."""
        block = block.replace("localhost:8000", server.url.removeprefix("http://"))
        variables = "".join(re.findall(r"^\w+=.*\n", block, re.MULTILINE))
        for line in filter(None, block.removeprefix(variables).splitlines()):
            if line.startswith("pictrace "):
                arguments = map(
                    os.path.expanduser, shlex.split(substitute_ids(line), comments=True)[1:]
                )
                result = CliRunner().invoke(cli, list(arguments))
                # Exit code 1 is a negative answer, not an error.
                assert result.exit_code in (0, 1), f"{line}\n{result.output}"
                output = result.output
            else:
                output = subprocess.check_output(
                    variables + substitute_ids(line), shell=True, text=True
                )
            for job in server.request_json("GET", "/jobs")["jobs"]:
                server.wait_for_job(job)
        return output

    def substitute_ids(line):
        images = server.http.get("/v1/collections/default/images").json().get("images", [])
        return re.sub(r"12, ?\d+", ",".join(str(image["id"]) for image in images[:2]), line)

    yield run_block
    for name in ("default", "test", "train"):
        server.http.delete(f"/v1/collections/{name}")


def test_http_examples_run(run_example, server):
    run_example(read_code_blocks("api.md", "sh")[0])

    listed = server.request_json("GET", "/collections/default/images")["images"]
    assert [image["labels"] for image in listed] == [["cat", "checked"], []]
    totals = [
        server.request_json("GET", "/collections/default/images", params={"filter": line})["total"]
        for line in read_code_blocks("api.md", "json")[0].splitlines()
    ]
    assert totals == [1, 0, 2]


def test_cli_label_and_duplicate_examples_run(run_example, server):
    assert "holds 12 images" in run_example(read_code_blocks("commands.md", "sh")[0])
    assert '"sea"' in run_example(read_code_blocks("labels.md", "sh")[0])

    within, against = read_code_blocks("duplicates.md", "sh")
    run_example(within)
    for name in ("test", "train"):
        server.add_image(name, generate_jpeg(1))
    assert '"identical"' in run_example(against)


@pytest.mark.parametrize("language", ["csv", "jsonl"])
def test_manifest_examples_apply(server, collection, language):
    server.add_image(collection, generate_jpeg(2), key="008")
    files = {"front.jpg": generate_jpeg(1), "spring/side.jpg": generate_jpeg(2)}

    server.wait_for_job(
        server.submit_batch(collection, files, read_code_blocks("files.md", language)[0])
    )

    (image,) = server.request_json("GET", f"/collections/{collection}/images?key=007")["images"]
    assert (image["labels"], image["metadata"]["year"]) == (["shoe", "red"], 2019)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_options_exist(page):
    for line in re.findall(
        r"^pictrace (.*?)(?: >.*)?$", "".join(read_code_blocks(page, r"\w*")), re.MULTILINE
    ):
        result = CliRunner().invoke(cli, [*shlex.split(line, comments=True), "--help"])
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [heading.replace(" ", "-") for heading in headings]


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `PICTRACE_(\w+)`", (ROOT / "docs/settings.md").read_text(), re.M)

    assert sorted(map(str.lower, documented)) == sorted(Settings.model_fields)
