"""Searching from the page, in Chromium."""

import io
import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.support.browser import choose_files, click_button, locate_tile_names
from tests.support.images import encode_image, generate_image

SOURCE = generate_image(1, 640, 480)
CROP = SOURCE[120:360, 240:560]
COLLECTION = "page-search"
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module", autouse=True)
def populated_collection(server):
    server.add_image(
        COLLECTION, encode_image(SOURCE), "source.jpg", metadata=json.dumps({MARKUP: MARKUP})
    )
    for seed, name in ((2, "second.jpg"), (3, "third.jpg")):
        server.add_image(COLLECTION, encode_image(generate_image(seed)), name, labels=["other"])
    extra_pages = [Image.fromarray(generate_image(5, 600, 300))]
    multipage_tiff = encode_image(
        generate_image(4), "TIFF", save_all=True, append_images=extra_pages, compression="jpeg"
    )
    server.add_image(COLLECTION, multipage_tiff, "book.tif")


@pytest.fixture
def page(open_page, server):
    return open_page(server, f"/#/{COLLECTION}/search")


def search_by_file(page, content, name="query.jpg"):
    choose_files(page, "Choose a picture", {name: content})


def measure_relative_bounds(page, selector):
    """Return the left, top, right and bottom of `selector`, as fractions of the source's size."""
    expect(page.locator(".match")).to_be_visible()
    page.screenshot(clip={"x": 0, "y": 0, "width": 1, "height": 1})  # Waits for a frame.
    script = "element => element.getBoundingClientRect().toJSON()"
    source = page.locator(".source-image").last.evaluate(script)
    box = page.locator(selector).last.evaluate(script)
    left, right = [(box[side] - source["left"]) / source["width"] for side in ("left", "right")]
    top, bottom = [(box[side] - source["top"]) / source["height"] for side in ("top", "bottom")]
    return [left, top, right, bottom]


def encode_rotated_jpeg(rgb):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(np.rot90(rgb), exif=exif)


def encode_heic(rgb):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(rgb)).save(buffer, quality=80)
    return buffer.getvalue()


def encode_enlarged_tiff(rgb):
    """The result exceeds the preview size, so the preview and the original differ in size."""
    return encode_image(
        np.array(Image.fromarray(rgb).resize((800, 600))), "TIFF", compression="jpeg"
    )


@pytest.mark.parametrize(
    ("name", "encode_query"),
    [("a.jpg", encode_rotated_jpeg), ("a.heic", encode_heic), ("a.tif", encode_enlarged_tiff)],
)
def test_outline_and_query_layer_align_with_crop(page, name, encode_query):
    search_by_file(page, encode_query(CROP), name)

    expect(page.locator(".relation")).to_have_text("Your picture is a part of source.jpg.")
    for selector in ("polygon", ".query-layer"):
        assert measure_relative_bounds(page, selector) == pytest.approx(
            [0.375, 0.25, 0.875, 0.75], abs=0.015
        )


def test_slider_blends_mirrored_query_over_source(page):
    search_by_file(page, encode_image(np.fliplr(CROP // 2)))
    expect(page.locator(".relation")).to_contain_text("source.jpg, mirrored")

    rendered_crops = []
    for key in ("Home", "End"):
        page.get_by_role("slider").press(key)
        screenshot = Image.open(io.BytesIO(page.locator(".source-image").screenshot())).convert(
            "RGB"
        )
        rendered_crops.append(np.array(screenshot.resize((640, 480)), float)[140:340, 260:540])

    assert np.abs(rendered_crops[0] / 2 - rendered_crops[1]).mean() < 6
    assert np.abs(rendered_crops[0] - rendered_crops[1]).mean() > 20


def test_similar_hits_are_listed_separately_and_link_to_search(page):
    search_by_file(page, encode_image(CROP))
    similar_section = page.get_by_role("region", name="Look-alikes")
    expect(locate_tile_names(similar_section)).to_have_count(3)
    expect(similar_section).not_to_contain_text("source.jpg")
    expect(page.locator(".match .property-list").last).to_contain_text(MARKUP * 2)

    similar_section.get_by_role("link", name="Search with second.jpg").click()
    expect(page.locator(".query strong")).to_have_text("second.jpg")
    expect(page.locator(".verdict")).to_have_text("No match")

    page.go_back()
    expect(page.locator(".verdict")).to_have_text("1 match")


def test_region_is_selected_by_pointer_or_keyboard(page):
    search_by_file(page, encode_image(np.hstack([generate_image(2), generate_image(3)])))
    expect(page.locator(".verdict")).to_have_text("2 matches")
    region_picker = page.get_by_role("application")
    box = region_picker.bounding_box()

    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 2 * box["width"], box["y"] + 2 * box["height"])
    page.mouse.up()
    expect(page.locator(".verdict")).to_have_text("1 match")
    expect(page.locator(".relation strong")).to_have_text("third.jpg")
    assert measure_relative_bounds(page, ".query-layer") == pytest.approx([-1, 0, 1, 1], abs=0.04)

    for key in ["ArrowLeft"] * 10 + ["Enter"]:
        region_picker.press(key)
    expect(page.locator(".relation strong")).to_have_text("second.jpg")

    region_picker.press("Escape")
    expect(page.locator(".verdict")).to_have_text("2 matches")


def test_outline_on_second_page_uses_that_page_size(page):
    search_by_file(page, encode_image(generate_image(5, 600, 300)[:, 300:]))

    expect(page.locator(".relation strong")).to_have_text("page 2 of book.tif")
    assert measure_relative_bounds(page, "polygon") == pytest.approx([0.5, 0, 1, 1], abs=0.015)


@pytest.mark.parametrize(
    "event",
    [
        "new DragEvent('drop', {dataTransfer: transfer})",
        "new ClipboardEvent('paste', {clipboardData: transfer})",
    ],
)
def test_query_can_be_dropped_or_pasted(page, event):
    expect(page.locator(".dropzone")).to_be_visible()
    page.evaluate(
        f"""bytes => {{
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "a.jpg", {{type: "image/jpeg"}}));
            dispatchEvent({event});
        }}""",
        list(encode_image(CROP, quality=50)),
    )

    expect(page.locator(".relation strong")).to_have_text("source.jpg")


def test_filter_restricts_search_results(page):
    search_by_file(page, encode_image(CROP))
    page.get_by_text("Options and filters").click()
    click_button(page, "Add a filter")
    page.get_by_label("Value").fill("other")
    click_button(page, "Apply filter")

    expect(page.get_by_text("Only pictures that fit the filter")).to_be_visible()
    assert sorted(locate_tile_names(page).all_inner_texts()) == ["second.jpg", "third.jpg"]


def test_non_image_query_displays_server_error(page, server):
    error_response = server.http.post("/v1/preview", files={"file": ("a.jpg", b"not an image")})
    assert error_response.status_code == 415

    search_by_file(page, b"not an image")

    expect(page.get_by_role("alert")).to_have_text(error_response.json()["detail"])


def test_mobile_viewport_has_camera_picker_and_no_horizontal_overflow(open_page, server):
    mobile_options = {"viewport": {"width": 340, "height": 700}, "has_touch": True}
    page = open_page(server, f"/#/{COLLECTION}/search", **mobile_options)
    choose_files(page, "Take a photo", {f"{'long' * 30}.jpg": encode_image(CROP)})
    expect(page.locator(".match")).to_be_visible()

    for link in page.get_by_role("navigation").get_by_role("link").all():
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        expect(page.locator("main")).not_to_have_attribute("inert", "")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, page.url


def test_differences_are_boxed_and_can_be_blinked(page):
    edited = SOURCE.copy()
    edited[120:240, 320:480] = 255
    search_by_file(page, encode_image(edited))

    expect(page.locator(".relation")).to_contain_text("is an edited version of source.jpg")
    bounds = measure_relative_bounds(page, ".difference")
    assert bounds == pytest.approx([0.5, 0.25, 0.75, 0.5], abs=0.05)
    page.get_by_label("Blink").check()
    for opacity in ("0", "1"):
        expect(page.locator(".query-layer")).to_have_css("opacity", opacity)
