"""Programs and libraries that come from conda-forge."""
import os
from pathlib import Path

from support import ROOT, need, run

CACHE = os.environ.get("XDG_CACHE_HOME", "")  # the user's own: tests run with an empty one


def conda_env(name, *packages):
    """The folder that holds these packages, installed on first use."""
    need("micromamba")
    return Path(run(ROOT / "scripts/conda-env", name, *packages, env={"XDG_CACHE_HOME": CACHE},
                    timeout=600).stdout.strip())
