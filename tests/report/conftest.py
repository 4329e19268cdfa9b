import pytest

from tests.browser import find_chromium, launched
from tests.sandbox.support import lacking


# By module, since Playwright keeps an event loop running, which would trip the tests that start their own.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        lacking("Chromium is not installed.")
    with launched() as browser:
        yield browser
