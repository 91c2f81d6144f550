import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["MPLBACKEND"] = "Agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads spin whenever a process imports numpy.
os.environ["SLURM_CONF"] = os.devnull  # only the fixture's own cluster is ever asked
# Tests run side by side: they must neither queue for cores nor get notes on the load.
os.environ["ABC_LAB_SHARE_CORES"] = "1"
os.environ["ABC_LAB_DISTURBED_SHARE"] = "inf"

LONGEST = {"test_browser", "test_manual", "test_shipped", "test_templates", "test_bisect"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In parallel, a file's tests share its fixtures, and a cluster's tests take turns."""
    for item in items:
        clusters = [name for name in ("pool", "slurm") if item.get_closest_marker(name)]
        has_own_pool = {"own_pool", "fs_pool"} & set(item.fixturenames)
        group = clusters[0] if clusters and not has_own_pool else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
    # The longest groups start first, so that no worker is left with one at the end.
    items.sort(key=lambda item: item.path.stem not in LONGEST and not _needs_cluster(item))
    gc.freeze()  # The libraries are loaded, and need not be searched for garbage again and again.


def _needs_cluster(item):
    return any(item.get_closest_marker(name) for name in ("pool", "slurm"))
