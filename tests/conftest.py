import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


if "PYTEST_XDIST_WORKER" in os.environ:
    # Workers have a core each. This is read when the maths libraries load, here and in servers.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Browser walks and real-data runs are slow. Tests that share a costly fixture go to one worker."""
    for item in items:
        if {"browser", "shared_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        shared = next((name for name in ("browser", "reference_model") if name in item.fixturenames), None)
        # The walk over every control takes about as long as all the other browser tests.
        own = item.path.stem
        item.add_marker(pytest.mark.xdist_group(shared if shared and own != "test_every_control" else own))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """So that a new module's weights do not depend on which tests a worker ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def unavailable(reason):
    """Skip on a laptop; CI has everything, so there a missing piece is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETOX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        unavailable("the real data is not at ../shared/data")
    return SHARED / "data"


@pytest.fixture(scope="session")
def reference_model(shared_data, tmp_path_factory):
    """The path of the reference task's biased ResNet-18."""
    path = tmp_path_factory.mktemp("reference") / "model.pt"
    command = [sys.executable, SHARED / "reference_model.py", path]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        unavailable(f"the reference model could not be built: {built.stderr[-300:]}")
    return path


@pytest.fixture(scope="session")
def demo(private_cache):
    from detox_core import Study

    return Study()
