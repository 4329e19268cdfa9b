import pytest


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page asks for anything but itself, logs anything or raises a dialog."""
    pages, complaints = [], []

    def open_page(file, link="", **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.complaints = complaints
        page.on("request", lambda sent: sent.url.startswith((file.as_uri(), "data:")) or complaints.append(sent.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri() + link)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
