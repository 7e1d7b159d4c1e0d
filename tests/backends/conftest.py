"""`test_conformance.py` runs on every back end. So do the other tests that NAME.txt lists for a rig."""

from tests.support.cli import BACKEND

collect_ignore_glob = [f"{engine}/*" for engine in ("docker", "kubernetes") if engine != BACKEND]
