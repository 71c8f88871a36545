"""Files that are kept beside the repository, in `../shared`."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared_file(name):
    """The path of a shared file. Without it the test is skipped, or in CI fails."""
    path = SHARED / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{name} is not in ../shared")
    return path
