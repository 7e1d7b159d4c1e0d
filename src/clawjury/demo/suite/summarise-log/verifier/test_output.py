import pytest


def lines(workspace):
    return [line.split() for line in (workspace / "failing.txt").read_text().strip().splitlines()]


@pytest.mark.parametrize("line", ["30 /cart", "22 /search", "6 /login"])
def test_count(workspace, line):
    assert line.split() in lines(workspace)


@pytest.mark.weight(3)
def test_only_failing_paths_with_the_worst_first(workspace):
    assert [path for _, path in lines(workspace)] == ["/cart", "/search", "/login"]
