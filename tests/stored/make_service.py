"""Wrote `service/`: a service's folder with one warning in force. Its weather is made up.

python -m tests.stored.make_service NEW_FOLDER
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.service.live import RAIN, Live, at_pixel, site_file

ANSWERS = "/api/warnings", "/api/warnings/log", "/api/skill", "/api/point?lat=52.8&lon=5.2"


def frame(index):
    return RAIN[index, :16, :16].round(1) + 3


def service(folder, **settings):
    sites = site_file(folder, {"name": "Zoë", "threshold": 2, **at_pixel(10, 10)})
    return Live(folder, model="persistence", lead="5min", sites=sites, **settings)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # Nothing is posted: only a running service delivers.
        live = service(Path(scratch), webhook="http://127.0.0.1:9/")
        for index in range(2):
            live.put(index, frame(index))
            live.settle()
        out = shutil.copytree(live.out, sys.argv[1], ignore=shutil.ignore_patterns("latest.nc"))
        answers = {path: live.client.get(path).json() for path in ANSWERS}
        Path(out, "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
