"""Takes the README's picture: the top of a project's report. Needs Chromium and the `dev` extra.

python benchmarks/report_picture.py PROJECT [docs/report.png]
"""

import argparse
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

from tuner import Project
from tuner.report.page import write_report

CHECKOUT = Path(__file__).parents[1]
sys.path.insert(0, str(CHECKOUT))
from tests.browser import launched  # noqa: E402

WIDTH = 1120
BOTTOM = 'document.getElementById("scores").getBoundingClientRect().bottom + 15'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=CHECKOUT / "docs" / "report.png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Project(options.project) as project, launched() as browser:
        file = Path(write_report(project, Path(scratch, "report.html"))["path"])
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5, color_scheme="light")
        page.goto(file.as_uri())
        area = {"x": 0, "y": 0, "width": WIDTH, "height": page.evaluate(BOTTOM)}
        picture = Image.open(BytesIO(page.screenshot(clip=area, full_page=True))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(options.out, optimize=True)
    print(f"{options.out}: {picture.width} by {picture.height}, {options.out.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
