import os

# These need runtimes that `python -m tests.runtimes.install` has installed, and take minutes.
collect_ignore_glob = [] if os.environ.get("CLAWJURY_TEST_RUNTIMES") == "1" else ["*"]
