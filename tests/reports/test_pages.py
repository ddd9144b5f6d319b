from tests.reports.browser import load_lazy_image, open_report


def test_training_report_loads_images(page, trained_run):
    open_report(page, trained_run)
    assert load_lazy_image(page.locator("figure img").first) > 0
