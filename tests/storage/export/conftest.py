import pytest

from tests.builders import planted_study
from tests.cli.conftest import detox, table  # noqa: F401
from tests.models.conftest import planted_files  # noqa: F401


@pytest.fixture(scope="package")
def planted():
    return planted_study()
