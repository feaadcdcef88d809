"""User actions on the page, for Playwright tests. `scope` is a page or a locator."""


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def choose_files(page, button_name, files):
    """`files` is a path, or maps file names to bytes."""
    if isinstance(files, dict):
        files = [
            {"name": name, "mimeType": "", "buffer": content} for name, content in files.items()
        ]
    with page.expect_file_chooser() as chooser:
        click_button(page, button_name)
    chooser.value.set_files(files)


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def locate_tile_names(scope):
    return scope.locator(".tile .name")
