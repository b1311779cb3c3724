"""These tests run against an installed wheel, and compare it with the `progrs` command of the checkout."""

import os
import subprocess

import pytest
from support import FIXTURES, ROOT

# Nothing here needs a network, so no library is to report home.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """A library with the component `faulty` in each kind, which does what a completion says."""
    library = tmp_path_factory.mktemp("plugin") / "libfaulty.so"
    include, source = ROOT / "plugins/sdk/include", FIXTURES / "plugins/faulty.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", include, "-o", library, source], check=True)
    return library


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
