"""Smoke test of an installation: `python -m tests.support.installed DIRECTORY COMMAND...`.

COMMAND runs `pictrace`. The store is created in DIRECTORY/home. See scripts/check-wheel.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

from tests.support.images import encode_image, generate_image
from tests.support.server import Server


def main(directory, *pictrace):
    directory = Path(directory)
    data = directory / "home" / "store"
    server = Server(data)
    server.command = [*pictrace, "serve", "--data", data, "--port", "0"]
    crop = encode_image(generate_image(1)[30:200, 40:280])
    with server:
        for page in ("/", "/docs"):
            html = server.http.get(page).raise_for_status().text
            assets = re.findall(r'(?:src|href)="([^":#]+\.(?:js|css))"', html)
            assert assets, f"{page} loads nothing"
            for asset in assets:
                server.http.get(urljoin(page, asset)).raise_for_status()

        images = {f"{seed}.jpg": encode_image(generate_image(seed)) for seed in range(3)}
        assert server.wait_for_job(server.submit_batch("default", images))["succeeded"] == 3
        hits = server.search("default", crop)["hits"]
        assert [hit["kind"] for hit in hits] == ["match", "similar", "similar"]
        assert hits[0]["image"]["name"] == "1.jpg"

        (query := directory / "crop.jpg").write_bytes(crop)
        query.chmod(0o644)
        output = subprocess.check_output([*pictrace, "search", query, "--data", data, "--json"])
        assert json.loads(output)["hits"][0]["image"]["name"] == "1.jpg"


if __name__ == "__main__":
    main(*sys.argv[1:])
