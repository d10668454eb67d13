import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gustfront.cli.main import run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Other people's radar files, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GUSTFRONT_TEST_DATA", default))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no real data in {folder}; set GUSTFRONT_TEST_DATA"
        )
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command; gives its status, stdout and stderr."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call
