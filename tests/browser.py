"""Open pages in a real Chromium. Test modules import both fixtures."""

import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Load a file. The test fails if the page has a script error or asks for anything else."""
    problems = []
    context = browser.new_context(offline=True)

    def load(path, width=1300):
        page, address = context.new_page(), path.absolute().as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: problems.append(dialog) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and problems.append(message))
        page.on("request", lambda request: request.url == address or problems.append(request))
        page.goto(address)
        return page

    yield load
    context.close()
    assert not problems


def pixels(canvas):
    picture = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").split(",")[1])
    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int)
