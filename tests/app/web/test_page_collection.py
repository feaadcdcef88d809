"""Uploading, filtering, labeling, training and deleting on the page, in Chromium."""

import io
import json
import zipfile

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import choose_files, click_button, locate_tile_names, open_view
from tests.support.images import encode_image, generate_image


def get_field_by_image_name(server, collection, field="labels"):
    images = server.request_json("GET", f"/collections/{collection}/images?limit=1000")["images"]
    return {image["name"]: image[field] for image in images}


def generate_small_jpeg(seed):
    return encode_image(generate_image(seed, 32, 32))


def test_directory_upload_is_batched_and_lists_failed_files(
    open_page, server, collection, tmp_path
):
    for directory_name in ("cats", "dogs"):
        (tmp_path / directory_name).mkdir()
        content = generate_small_jpeg(ord(directory_name[0]))
        (tmp_path / directory_name / f"{directory_name}.jpg").write_bytes(content)
    (tmp_path / "<b>notes.txt").write_text("not an image")
    for index in range(200):
        (tmp_path / f"._{index}").touch()
    page = open_page(server, f"/#/{collection}-missing/search")
    expect(page.get_by_role("link", name="Add pictures")).to_be_visible()

    click_button(page, "New collection")
    page.get_by_label("Name").fill(collection)
    click_button(page, "Create")
    page.get_by_text("Labels and metadata").click()
    page.get_by_label("name of its folder").check()
    choose_files(page, "Choose a folder", tmp_path)

    expect(page.locator(".status-badge")).to_have_text("Done")
    expect(page.locator(".job")).to_contain_text("2 succeeded, 200 skipped, 1 failed")
    jobs = server.request_json("GET", f"/jobs?collection={collection}")["jobs"]
    assert [job["total"] for job in jobs] == [3, 200]
    failed_job = next(job for job in jobs if job["failed"])
    items_path = f"/jobs/{failed_job['id']}/items?state=failed"
    [failed_item] = server.request_json("GET", items_path)["items"]
    expect(page.locator(".job-items").first).to_contain_text("<b>notes.txt" + failed_item["detail"])
    assert get_field_by_image_name(server, collection) == {
        "cats.jpg": ["cats"],
        "dogs.jpg": ["dogs"],
    }


def test_archive_with_manifest_can_be_resent_after_network_error(open_page, server, collection):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("a.jpg", generate_small_jpeg(1))
        zip_file.writestr("b.jpg", generate_small_jpeg(2))
    page = open_page(server, f"/#/{collection}/add")
    page.route("**/batches", lambda route: route.abort(), times=1)

    files = {"all.zip": archive.getvalue(), "list.csv": b"file,key\na.jpg,007\nb.jpg,008\n"}
    choose_files(page, "Choose files", files)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    click_button(page, "Send 1 file again")

    expect(page.locator(".job").first).to_contain_text("2 succeeded")
    assert get_field_by_image_name(server, collection, "key") == {"a.jpg": "007", "b.jpg": "008"}


def test_filter_builder_applies_operators_and_displays_errors(open_page, server, collection):
    for seed, metadata in enumerate([{"year": 999}, {"year": 1999, "sku": "007"}, {"sku": 7}]):
        server.add_image(
            collection, generate_small_jpeg(seed), "abc"[seed], metadata=json.dumps(metadata)
        )
    page = open_page(server, f"/#/{collection}/browse?order=oldest")
    click_button(page, "Add a filter")
    page.get_by_label("Field").select_option("Metadata")

    for name, operator, values, expected_names in [
        ("sku", "is", ["007"], "b"),
        ("sku", "is not", ["007"], "ac"),
        ("sku", "is one of", ["7, 007"], "bc"),
        ("sku", "starts with", ["0"], "b"),
        ("sku", "is missing", [], "a"),
        ("year", "is present", [], "ab"),
        ("year", "is at least", ["1000"], "b"),
        ("year", "is between", ["900", "1500"], "a"),
    ]:
        page.get_by_label("Metadata name").fill(name)
        page.get_by_label("Test").select_option(operator)
        for label, value in zip(("Value", "Up to"), values, strict=False):
            page.get_by_label(label).fill(value)
        click_button(page, "Apply filter")
        expect(locate_tile_names(page)).to_have_text(list(expected_names))

    page.reload()
    expect(locate_tile_names(page)).to_have_text(["a"])
    page.get_by_label("Field").select_option("Width")
    page.get_by_label("Value").fill("wide")
    click_button(page, "Apply filter")
    expect(page.get_by_role("alert")).to_contain_text("width")
    expect(locate_tile_names(page)).to_have_count(0)


def test_selection_is_labeled_and_deleted_in_bulk(open_page, server, collection):
    server.wait_for_job(
        server.submit_batch(collection, {f"{n}.jpg": generate_small_jpeg(0) for n in range(65)})
    )
    server.add_image(collection, generate_small_jpeg(1), "kept.jpg", labels=["Paris, Texas"])
    page = open_page(server, f"/#/{collection}/labels")
    page.get_by_role("link", name="pictures that have no label").click()

    page.get_by_role("checkbox").nth(1).click()
    page.get_by_role("checkbox").nth(3).click(modifiers=["Shift"])
    selected_names = locate_tile_names(page).all_inner_texts()[1:4]
    page.get_by_label("Label", exact=True).fill("Paris, Texas, film")
    click_button(page, "Add label")
    click_button(page, "Select all 62")
    click_button(page, "Delete")
    click_button(page.get_by_role("dialog", name="Delete 62 pictures?"), "Cancel")
    server.add_image(collection, generate_small_jpeg(2), "late.jpg")
    assert len(get_field_by_image_name(server, collection)) == 67
    click_button(page, "Delete")
    click_button(page.get_by_role("dialog"), "Delete")

    expect(locate_tile_names(page)).to_have_text(["late.jpg"])
    expected_labels = {name: ["Paris, Texas", "film"] for name in selected_names}
    assert get_field_by_image_name(server, collection) == expected_labels | {
        "kept.jpg": ["Paris, Texas"],
        "late.jpg": [],
    }


def test_training_displays_error_then_report(open_page, server, collection):
    images = {
        f"{n}.jpg": encode_image(generate_image(n, 96, 96) // (1 + n % 2 * 3)) for n in range(9)
    }
    server.wait_for_job(server.submit_batch(collection, images))
    page = open_page(server, f"/#/{collection}/labels")
    click_button(page, "Train")
    problem = server.http.post(f"/v1/collections/{collection}/classifier").json()
    expect(page.get_by_role("alert")).to_have_text(problem["detail"])

    manifest_rows = [f"{n}.jpg,{('light', 'dark')[n % 2]}" for n in range(8)]
    server.wait_for_job(
        server.submit_batch(collection, {}, "\n".join(["file,labels", *manifest_rows]))
    )
    click_button(page, "Train")

    least_confident_section = page.get_by_role("region", name="Least sure")
    expect(locate_tile_names(least_confident_section)).to_have_text(["8.jpg"])
    report = server.request_json("GET", f"/collections/{collection}/classifier")
    expect(page.locator(".metric strong").first).to_have_text(
        f"{int(report['accuracy'] * 100 + 0.5)}%"
    )
    expected_cells = [str(count or "·") for row in report["confusion"] for count in row]
    expect(page.locator(".confusion-matrix tbody td")).to_have_text(expected_cells)

    click_button(least_confident_section, "8.jpg")
    click_button(page, "Edit labels")
    page.keyboard.type("light\n")
    expect(page.get_by_role("link", name="light 5").first).not_to_have_class("chip predicted")
    assert get_field_by_image_name(server, collection)["8.jpg"] == ["light"]


def test_duplicates_are_dismissed_or_deleted_after_confirmation(open_page, server, collection):
    for name, rgb in (("a", generate_image(1, 480, 360)), ("b", generate_image(2, 480, 360))):
        server.add_image(collection, encode_image(rgb), f"{name}.jpg")
        server.add_image(collection, encode_image(np.fliplr(rgb[8:-8, 8:-8])), f"{name}-copy.jpg")
    page = open_page(server, f"/#/{collection}/duplicates")
    click_button(page, "Find duplicates")
    first_group, second_group = (
        page.locator(".duplicate-group", has_text=f"{name}-copy.jpg") for name in "ab"
    )
    expect(first_group).to_contain_text("a-copy.jpg is a part of a.jpg, mirrored.")

    click_button(first_group, "Not duplicates")
    expect(first_group).to_have_count(0)
    click_button(second_group, "Select all but the first")
    click_button(second_group, "Delete selected")
    assert len(get_field_by_image_name(server, collection)) == 4
    click_button(page.get_by_role("dialog", name="Delete 1 picture?"), "Delete")

    expect(page.get_by_text("No duplicates to review")).to_be_visible()
    assert sorted(get_field_by_image_name(server, collection)) == ["a-copy.jpg", "a.jpg", "b.jpg"]

    other_collection = f"{collection}-other"
    server.add_image(
        other_collection, encode_image(generate_image(2, 480, 360), quality=60), "leak.jpg"
    )
    page.reload()
    page.get_by_label("Compare with").select_option(f"Against {other_collection}")
    expect(page.locator("main")).not_to_have_attribute("inert", "")
    click_button(page, "Find duplicates")
    expect(page.locator(".duplicate-group")).to_contain_text(f"in {other_collection}")


def test_collection_deletion_requires_collection_name(open_page, server, collection):
    server.add_image(collection, generate_small_jpeg(1))
    page = open_page(server, f"/#/{collection}/search")
    open_view(page, "Settings")
    click_button(page, "Delete the collection")

    page.keyboard.type("yes\n")
    expect(page.get_by_role("alert")).to_be_visible()
    assert get_field_by_image_name(server, collection)
    page.get_by_label("Type its name").fill(collection)
    page.keyboard.press("Enter")

    expect(page.get_by_role("dialog")).to_have_count(0)
    assert server.http.get(f"/v1/collections/{collection}").status_code == 404


def test_duplicate_level_is_selected_and_a_dismissal_is_undone(open_page, server, collection):
    original = generate_image(1, 480, 360)
    edited = original.copy()
    edited[100:160, 200:280] = 255
    for name, rgb in (("original.jpg", original), ("edited.jpg", edited)):
        server.add_image(collection, encode_image(rgb), name)
    page = open_page(server, f"/#/{collection}/duplicates")
    click_button(page, "Find duplicates")
    expect(page.get_by_text("No duplicates to review")).to_be_visible()

    page.get_by_label("What counts as a duplicate").select_option("variants")
    group = page.locator(".duplicate-group")
    expect(group).to_contain_text("is an edited version of")
    click_button(group, "Not duplicates")
    expect(group).to_have_count(0)

    click_button(page, "Dismissed")
    click_button(page.get_by_role("dialog"), "Undo")
    expect(page.locator(".dismissal")).to_have_count(0)
    click_button(page.get_by_role("dialog"), "Close")
    expect(group).to_have_count(1)


def test_template_is_added_and_removed(open_page, server, collection):
    server.add_image(collection, generate_small_jpeg(1))
    page = open_page(server, f"/#/{collection}/settings")

    choose_files(page, "Add a template", {"notes.txt": b"text"})
    expect(page.get_by_role("alert")).to_be_visible()
    choose_files(page, "Add a template", {"logo.jpg": encode_image(generate_image(2))})
    click_button(page, "Remove logo.jpg")

    expect(page.locator(".template")).to_have_count(0)
    assert server.request_json("GET", f"/collections/{collection}/templates") == {"templates": []}
