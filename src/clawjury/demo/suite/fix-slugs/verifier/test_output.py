import subprocess
import sys

import pytest

CASES = {
    "Hello, World!": "hello-world",
    "  Top   10 ": "top-10",
    "Crème brûlée": "creme-brulee",
    "?!": "untitled",
}


@pytest.mark.parametrize("title", CASES)
def test_slug(workspace, title):
    # In a process of its own, where the agent's code cannot touch this test's outcome.
    program = f"from slugs import slugify; print(slugify({title!r}))"
    done = subprocess.run([sys.executable, "-c", program], cwd=workspace, capture_output=True, timeout=10)
    assert done.stdout.decode().strip() == CASES[title]
