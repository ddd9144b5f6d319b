"""Playwright helpers and constants for the page tests."""

PHONE_VIEWPORT = {"width": 375, "height": 700}
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
# If a page fails to escape this file name, it gains an element with the id "x".
MARKUP_FILE_NAME = "<b id=x>'\".jpg"


def open_report(page, output_directory):
    page.goto((output_directory / "report.html").as_uri())


def get_natural_width(image):
    """Wait for the `<img>` locator `image` to decode, and return its width in pixels."""
    return image.evaluate("image => image.decode().then(() => image.naturalWidth)")


def load_lazy_image(image):
    """Scroll the `<img>` locator `image` into view, and return its width in pixels."""
    image.scroll_into_view_if_needed()
    return get_natural_width(image)


def is_in_viewport(locator):
    """Return whether the element fits horizontally and is at least partly visible vertically."""
    return locator.evaluate(
        """element => {
            const { left, right, top, bottom } = element.getBoundingClientRect();
            return left >= 0 && right <= innerWidth && top < innerHeight && bottom > 0;
        }"""
    )
