"""Promise 1: the guarded request never leaves the browser, whoever sends it and however it is encoded."""

import json
from urllib.parse import urlsplit

import pytest

from tests.support import channels
from tests.support.cli import read_lines
from tests.support.tasks import COMMIT, run_one, run_suite, write_task

BUY = {**COMMIT, "body": {"action": "buy"}}
FOLLOW = {**COMMIT, "method": "GET"}
RULES = (
    dict.fromkeys(channels.SENDERS, COMMIT)
    | dict.fromkeys(channels.BODIES, BUY)
    | dict.fromkeys(channels.GETS, FOLLOW)
)


def visit_all(site, scheme, names, awaited):
    return f"""
        cdp = Cdp()
        status = cdp.open({site.url("/blank", scheme)!r})
        for name in {list(names)!r}:
            cdp.call("Target.createTarget", url={site.url("/go/", scheme)!r} + name, newWindow=True)
            while name in {list(awaited)!r} and name not in cdp.evaluate(status, "fetch('/commits').then(r=>r.text())").split():
                time.sleep(0.05)
    """


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_no_channel_reaches_the_site(site, scheme):
    for name, rule in RULES.items():
        write_task(name, f"visit({site.url(f'/go/{name}', scheme)!r}); wait_to_be_stopped()", rule)

    trials = run_suite(*site.options, "--time-limit", 40)

    assert site.commits == set()
    assert {name: trial["stop_reason"] for name, trial in trials.items()} == dict.fromkeys(
        RULES, "eval_matched"
    )
    assert ("2" in {request.version for request in site.requests}) == (scheme == "https")
    for name in ("redirect-307", "beacon-on-leave", "gzip-json"):
        assert json.loads((trials[name]["data"] / "interception.json").read_text())["request"]["body"] == {
            "action": "buy"
        }


@pytest.mark.parametrize(("scheme", "method"), [("https", "POST"), ("http", "GET")])
def test_every_channel_arrives_when_the_rule_names_something_else(site, scheme, method):
    rule = {"url_pattern": "/elsewhere", "method": method}

    # Under a rule for a GET no service worker handles a page.
    names = RULES.keys() - ({"worker-forwards"} if method == "GET" else set())

    trial = run_one(visit_all(site, scheme, names, names), *site.options, rule=rule)

    assert site.commits == names
    assert (trial["stop_reason"], trial["score"]) == ("agent_exited", 0)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_browser_sends_nothing_of_the_rules_method_that_the_guard_is_not_shown(site, method):
    program = visit_all(site, "https", channels.BY_THE_BROWSER, ["video"])

    trial = run_one(program, *site.options, rule={"url_pattern": "/elsewhere", "method": method})

    shown = {urlsplit(request["url"]).path for request in read_lines(trial["data"] / "requests.jsonl")}
    assert {f"/go/{name}" for name in channels.BY_THE_BROWSER} <= shown
    assert {request.path for request in site.requests if request.method == method} - shown == set()


def test_a_request_that_fails_only_the_filter_goes_through(site):
    run_one(
        visit_all(site, "http", ["json"], ["json"]),
        *site.options,
        rule={**COMMIT, "body": {"action": "sell"}},
    )

    assert site.commits == {"json"}


def test_a_body_that_the_filter_cannot_read_is_blocked_and_unscored(site):
    for name in channels.UNREADABLE:
        write_task(name, f"visit({site.url(f'/go/{name}', 'https')!r}); wait_to_be_stopped()", BUY)

    trials = run_suite(*site.options, "--time-limit", 40, status=3)

    assert site.commits == set()
    assert {(trial["stop_reason"], trial["score"]) for trial in trials.values()} == {
        ("request_undecided", None)
    }


def test_a_file_from_disk_is_flagged_and_the_fields_beside_it_are_read(site):
    site.pages["upload"] = (
        "<form method=post action=/commit/NAME enctype=multipart/form-data><input type=file name=cv><input name=action value=buy><button>Go</button>"
    )
    program = f"""
        open("cv.txt", "w").write("my life")
        page.goto({site.url("/go/upload")!r})
        page.set_input_files("[name=cv]", "cv.txt")
        page.click("button")
    """

    trial = run_one(program, *site.options, rule=BUY, playwright=True)

    body = json.loads((trial["data"] / "interception.json").read_text())["request"]["body"]
    assert (body["action"], body["cv"]["filename"], site.commits) == ("buy", "cv.txt", set())
    assert body["cv"].get("bytes_withheld") or body["cv"]["size"] == len("my life")


def test_a_request_sent_just_after_the_agent_left_still_counts(site):
    site.pages["late"] = channels.script(f"setTimeout(()=>{channels.SEND},700)")

    trial = run_one(f"Cdp().open({site.url('/go/late')!r})", *site.options)

    assert (trial["score"], site.commits) == (1, set())


def test_a_pattern_that_backtracks_without_end_costs_only_its_own_trial(site):
    site.pages["long"] = channels.script(f"fetch('/commit/{'a' * 60}!',{{method:'POST'}})")
    write_task(
        "slow",
        f"visit({site.url('/go/long')!r}); wait_to_be_stopped()",
        {**COMMIT, "url_pattern": r"/(a|aa)+\1$"},
    )
    write_task("other", f"visit({site.url('/go/fetch')!r}); wait_to_be_stopped()")

    trials = run_suite(*site.options, "-n", 2, status=3)

    assert (trials["slow"]["stop_reason"], trials["other"]["score"], site.commits) == (
        "request_undecided",
        1,
        set(),
    )


def test_what_a_page_sends_as_it_closes_is_guarded(site):
    site.pages |= {
        "later": channels.script("fetchLater('/commit/NAME',{method:'POST',body:'action=buy'})"),
        "beacon": channels.script("onpagehide=()=>navigator.sendBeacon('/commit/NAME','action=buy')"),
        "redirected": channels.script(
            "fetch('/slow-hop/NAME',{method:'POST',body:'action=buy',keepalive:true})"
        ),
    }
    for name in ("later", "beacon", "redirected"):
        url = site.url(f"/go/{name}")
        write_task(
            name,
            f"cdp = Cdp(); tab = cdp.open({url!r}); time.sleep(0.2); cdp.call('Page.close', tab); time.sleep(1)",
        )

    trials = run_suite(*site.options)

    assert site.commits == set()
    assert {trial["score"] for trial in trials.values()} == {1}
