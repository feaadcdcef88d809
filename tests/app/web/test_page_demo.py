"""The demo, access keys and jobs, on a server with no worker and without the `semantic` extra."""

import json
from importlib.util import find_spec

import pytest
from playwright.sync_api import expect

from app.demo import collection as demo
from tests.support.browser import choose_files, click_button, locate_tile_names, open_view
from tests.support.images import encode_image, generate_image


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    demo_directory = tmp_path_factory.mktemp("demo")
    (demo_directory / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    # These files pass model validation. Without a worker, the model is never loaded.
    (demo_directory / "config.json").write_text(
        json.dumps({"model_type": "dinov2", "hidden_size": 8})
    )
    (demo_directory / "model.safetensors").touch()
    return demo_directory


@pytest.fixture(scope="module")
def store_settings(create_store_settings):
    return create_store_settings()


@pytest.fixture(scope="module")
def server(create_server, demo_directory, store_settings):
    server = create_server(demo_directory / "store", "--demo", worker=False, **store_settings)
    server.environment["PYTHONPATH"] = str(demo_directory)
    with server:
        yield server


@pytest.fixture(scope="module")
def engine(server, open_engine, demo_directory, store_settings):
    settings = {"processes": 1, "semantic_models": (str(demo_directory),), **store_settings}
    with open_engine(server.data, **settings) as engine:
        engine.start_worker()
        assert engine.jobs.wait_for_job(engine.jobs.list_jobs()[0].id).failed == 0
    with open_engine(server.data, **settings) as engine:
        secret = engine.access_keys.create_key("", "write").secret
        server.http.headers["Authorization"] = f"Bearer {secret}"
        yield engine


@pytest.fixture
def open_signed_in_page(open_page, server, engine):
    def open_signed_in_page(role, path="/", collection=None):
        page = open_page(server, path)
        secret = engine.access_keys.create_key("mine", role, collection).secret
        page.get_by_label("Access key").fill(secret)
        click_button(page, "Sign in")
        return page

    return open_signed_in_page


def test_page_defaults_to_demo_and_samples_return_expected_results(open_signed_in_page, engine):
    engine.collections.configure_collection("default")
    page = open_signed_in_page("read")

    for sample_title, expected_relation in [
        ("A small crop", "a part of astronaut"),
        ("A phone photo", "coffee.jpg"),
        ("A mirrored copy", "a copy of rocket.jpg, mirrored"),
        ("A screenshot", "contains cat.jpg"),
    ]:
        click_button(page, sample_title)
        expect(page.locator(".relation")).to_contain_text(expected_relation)
    click_button(page, "One with no source")
    expect(page.locator(".verdict")).to_have_text("No match")


def test_demo_preparation_is_idempotent(engine):
    initial_state = engine.collections.list_collections(), engine.jobs.list_jobs()

    demo.prepare_demo(engine)

    assert (engine.collections.list_collections(), engine.jobs.list_jobs()) == initial_state
    images = engine.images.iterate_images("demo")
    assert all(image.metadata["credit"] and image.metadata["licence"] for image in images)


def test_sign_in_sets_cookie_that_scripts_cannot_read(open_page, server, engine):
    page = open_page(server, "/#/demo/settings")
    page.get_by_label("Access key").fill("wröng")
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not valid")

    key, secret = engine.access_keys.create_key("mine", "read")
    page.get_by_label("Access key").fill(secret)
    click_button(page, "Sign in")
    expect(page.get_by_text("Signed in with the key “mine”")).to_be_visible()
    assert secret not in page.evaluate("document.cookie + JSON.stringify(localStorage)")
    expect(page.locator("main").get_by_role("button")).to_have_text(["Sign out"])

    open_view(page, "Browse")
    expect(locate_tile_names(page).first).to_be_visible()
    expect(page.get_by_role("checkbox")).to_have_count(0)
    expect(page.get_by_role("link", name="Add", exact=True)).to_have_count(0)

    engine.access_keys.revoke_key(key.id)
    open_view(page, "Labels")
    expect(page.get_by_label("Access key")).to_be_visible()


def test_search_role_can_only_search(open_signed_in_page):
    page = open_signed_in_page("search", collection="demo")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Search", "Settings"])
    failed_urls = []
    page.on("response", lambda response: response.ok or failed_urls.append(response.url))

    click_button(page, "A screenshot")
    expect(page.locator(".relation")).to_contain_text("cat.jpg")
    tiff = encode_image(generate_image(1), "TIFF", compression="jpeg")
    choose_files(page, "Choose another", {"a.tif": tiff})
    expect(page.locator(".verdict")).to_have_text("No match")
    assert failed_urls == []

    open_view(page, "Settings")
    click_button(page, "Sign out")
    expect(page.get_by_label("Access key")).to_be_visible()


def test_queued_job_is_counted_and_can_be_canceled_and_retried(
    open_signed_in_page, server, collection
):
    server.submit_batch(
        collection, {f"{seed}.jpg": encode_image(generate_image(seed)) for seed in (1, 2)}
    )
    page = open_signed_in_page("write", f"/#/{collection}/search")
    choose_files(page, "Choose a picture", {"a.jpg": encode_image(generate_image(1))})
    expect(page.locator(".verdict")).to_have_text("No match")
    expect(page.locator(".note")).to_contain_text("2 pictures are still being read")

    open_view(page, "Activity")
    click_button(page, "Cancel")
    expect(page.locator(".status-badge")).to_have_text("Cancelled")
    page.get_by_text("2 files skipped").click()
    expect(page.locator(".job-items strong")).to_have_text(["1.jpg", "2.jpg"])
    click_button(page, "Retry")

    expect(page.locator(".status-badge")).to_have_text("Waiting")
    assert server.request_json("GET", f"/collections/{collection}")["pending"] == 2


def test_enabling_semantic_search_reports_missing_extra(open_signed_in_page):
    page = open_signed_in_page("write", "/#/demo/settings")

    click_button(page, "Turn on")

    expect(page.get_by_role("alert")).to_contain_text("pip install 'pictrace[semantic]'")


@pytest.mark.skipif(not find_spec("torch"), reason="needs the semantic extra")
def test_semantic_search_displays_its_job_and_can_be_disabled(
    open_signed_in_page, engine, demo_directory, collection
):
    engine.collections.configure_collection("demo", {"semantic": str(demo_directory)})
    page = open_signed_in_page("write", "/#/demo/settings")
    expect(page.get_by_text("Being turned on")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_be_visible()
    click_button(page, "Cancel")
    expect(page.get_by_text("Off.", exact=True)).to_be_visible()

    engine.collections.configure_collection(collection, {"semantic": str(demo_directory)})
    page.goto(f"/#/{collection}/settings")
    click_button(page, "Turn off")

    expect(page.get_by_text("Off.", exact=True)).to_be_visible()
    assert engine.collections.get_collection(collection).settings.get_config("semantic") is None


def test_content_security_policy_allows_only_same_origin(server):
    policy = server.http.get("/").headers["content-security-policy"]

    sources = {source for directive in policy.split("; ") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "blob:", "'script'"}
    assert server.http.get("/samples/catalog.db").status_code == 404
