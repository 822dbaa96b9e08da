import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference outputs and real data, which is not distributed with skcr."""
    folder = Path(os.environ.get("SKCR_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("set SKCR_SHARED to the folder of reference outputs and real data")
    return folder
