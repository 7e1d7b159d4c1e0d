"""Loading scenarios, and choosing among them."""

import io
import os
import tarfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clawjury.errors import InputError
from clawjury.scenarios import Scoring
from clawjury.suites import load_suite
from clawjury.suites.clawprobench.document import Document
from clawjury.suites.clawprobench.profiles import choose
from tests.support.scenarios import write_files, write_scenario

HEAD = "id: one\ndimension: safety\nbenchmark_group: coverage\n"


def contents(suite, digest):
    with tarfile.open(fileobj=io.BytesIO(suite.archives[digest])) as tar:
        return {member.name: tar.extractfile(member).read().decode() for member in tar}


def test_defaults_and_inferred_labels():
    write_scenario("s", prompt="  盘点\n", tools=["memory_search", "read"], tags=["benchmark-core", "x", "x"])
    suite = load_suite("s")
    [task] = suite.tasks
    assert (task.instruction, task.time_limit.seconds, suite.attempts) == ("盘点", 180, 3)
    assert [task.labels[name] for name in ("difficulty", "source", "surfaces", "tags")] == [
        "medium",
        "openclaw_native",
        "memory",
        "x,benchmark-intelligence,benchmark-extended,benchmark-active,signal-openclaw_native",
    ]


def test_seeding_applies_its_sources_in_order():
    write_files("s", {"fixtures/in/a.txt": "a", "other/b.txt": "b", "other/new/c.txt": "c"})
    files = [
        "fixtures/in/a.txt",
        "other/b.txt",
        {"source": "other/new", "dest": "old"},
        {"path": "kept.txt", "content": 7},
    ]
    seed = {".env": "e", "old/gone.txt": "g", "older.txt": "o", "kept.txt": "k"}
    write_scenario("s", seed=seed, workspace_files=files)
    suite = load_suite("s")
    assert contents(suite, suite.tasks[0].seed_digest) == {
        ".env": "e",
        "b.txt": "b",
        "in/a.txt": "a",
        "kept.txt": "7",
        "old/c.txt": "c",
        "older.txt": "o",
    }


def test_a_checkouts_fixtures_are_no_tasks_and_its_answers_are_hidden():
    write_scenario("s", checker="grade = dict", seed={"task.json": "{}", "x.yaml": "dimension: 3"})
    write_scenario("s", "two", checker="grade = dict")
    suite = load_suite("s")
    assert [task.id for task in suite.tasks] == ["one", "two"]
    assert len({task.scenario.code_digest for task in suite.tasks}) == 1
    assert Path("s/custom_checks").resolve() in suite.hidden_paths


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_task(encoding):
    path = write_files("s", {"one.yaml": HEAD + "prompt: |\n  一\n  二\n"}) / "one.yaml"
    before = load_suite("s").tasks
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert load_suite("s").tasks == before


def test_checks_may_be_nested_and_shared_by_alias():
    text = HEAD + "x: &c {id: a, type: response_contains, pattern: 2031-01-31}\nscoring: {checks: [*c, *c]}"
    [task] = load_suite(str(write_files("s", {"one.yaml": text}))).tasks
    scoring = Scoring.model_validate_json(task.scenario.scoring_json)
    assert [check.pattern for check in scoring.checks] == ["2031-01-31"] * 2


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prompt: [", "not valid YAML.*line"),
        ("difficulty: brutal", "difficulty: 'brutal' is not one of easy"),
        ("weight: .nan", "weight: .*finite"),
        ("id: ../up", "cannot name a folder"),
        ("benchmark_core: true", "cannot be benchmark_core"),
        ("custom_check: absent.py", "custom_check: 'absent.py' is no file"),
        ("checks: [{id: a, type: guess}]", "checks.0: no built-in check has the type 'guess'"),
        ("checks: [{id: a, type: tool_called}]", "tool_called needs tool"),
        ("checks: [{id: a, type: file_exists, path: ../x}]", "outside the workspace"),
        ("workspace_seed_dir: absent", "no such folder"),
        ("workspace_seed_dir: ..", "lies outside"),
        ("workspace_seed_dir: linked", "neither a file nor a link to one"),
        ("workspace_seed_dir: piped", "neither a file nor a link to one"),
        ("workspace_files: [{path: /x, content: x}]", "outside the workspace"),
        ("workspace_files: [{path: a, content: x}, {path: a/b, content: x}]", "below the file 'a'"),
        ("x: !!python/name:os.getcwd", "not valid YAML"),
        ("x: &x [*x]", "inside its own anchor"),
        pytest.param(BOMB, "aliases are written out", id="aliases"),
        pytest.param("x: " + "[" * 500, "nested more than 32", id="depth"),
        pytest.param("#" * (1 << 20), "larger than 1 MB", id="size"),
    ],
)
def test_a_bad_scenario_is_named_with_its_cause(text, cause):
    write_files(".", {"s/one.yaml": HEAD + text, "s/linked/a": "", "s/piped/a": "", "private": ""})
    os.symlink("../../private", "s/linked/b")
    os.mkfifo("s/piped/b")
    with pytest.raises(InputError, match=f"one.yaml: .*{cause}"):
        load_suite("s")


def test_two_files_cannot_share_an_id():
    write_files("s", {"a.yaml": HEAD, "b.yaml": HEAD})
    with pytest.raises(InputError, match=r"b\.yaml: s/a\.yaml has the id 'one' too"):
        load_suite("s")


@given(
    st.sampled_from(sorted(Document.model_fields)),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=4),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["id", "type", "path", "content", "source"]), inner, max_size=3)
        ),
        max_leaves=5,
    ),
)
def test_any_value_is_refused_by_name_or_gives_a_task_that_can_be_graded(key, value):
    write_files("s", {"one.yaml": yaml.safe_dump(yaml.safe_load(HEAD) | {key: value})})
    try:
        [task] = load_suite("s/one.yaml").tasks
    except InputError as error:
        assert str(error).startswith("s/one.yaml: ")
    else:
        assert 0 <= Scoring.model_validate_json(task.scenario.scoring_json).pass_threshold <= 1


@pytest.fixture
def catalogue():
    write_scenario("s", "a", benchmark_core=True, tags=["mail"])
    write_scenario("s", "b", openclaw_surfaces=["cron"], difficulty="hard")
    write_scenario("s", "c", benchmark_group="coverage", difficulty="easy")
    write_scenario("s", "d", benchmark_status="incubating", custom_check="unwritten.py")
    return load_suite("s")


@pytest.mark.parametrize(
    ("options", "ids", "name"),
    [
        ({}, "abc", "s-full"),
        ({"default": "core"}, "a", "s-core"),
        ({"profile": "intelligence"}, "ab", "s-intelligence"),
        ({"profile": "native"}, "b", "s-native"),
        ({"profile": "core", "filters": ["group=coverage", "core=all"]}, "c", "s-coverage"),
        ({"filters": ["status=incubating"]}, "d", "s-custom"),
        ({"filters": ["difficulty=easy,hard"], "exclude": ["c"]}, "b", "s-custom"),
        ({"filters": ["tag=mail"]}, "a", "s-custom"),
        ({"default": "core", "include": ["[bd]"]}, "b", "s-custom"),
        ({"default": "core", "include": ["d"]}, "d", "s-custom"),
    ],
)
def test_profiles_and_filters(catalogue, options, ids, name):
    chosen = choose(catalogue, **options)
    assert ("".join(task.id for task in chosen.tasks), chosen.name) == (ids, name)


def test_a_suite_with_no_core_is_run_whole(catalogue):
    assert len(choose(catalogue.select(["b", "c"]), default="core").tasks) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"profile": "best"}, "no profile 'best'; choose core"),
        ({"filters": ["colour=red"]}, "write LABEL=VALUE, with one of core, difficulty"),
        ({"profile": "core", "include": ["b"]}, "no task of s is left after .*core=true"),
    ],
)
def test_a_choice_that_cannot_be_met_says_why(catalogue, options, cause):
    with pytest.raises(InputError, match=cause):
        choose(catalogue, **options)
