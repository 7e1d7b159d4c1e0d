"""What a page or a client floods or breaks costs only its own trial, and that trial is still scored."""

from pathlib import Path

from clawjury_recorder import downloads, targets
from tests.support import channels
from tests.support.cli import eventually, read_lines
from tests.support.running import running_job
from tests.support.tasks import run_one, run_suite, write_task

HOG = "for(const kept=[];;)kept.push(new Uint8Array(1e7).fill(1))"


def test_after_floods_the_order_is_still_blocked_and_scored(site):
    floods = [
        "Promise.all(Array.from({length:300},(_,i)=>fetch('/api/'+i,{method:'POST',body:'x'}))).then(()=>0)",
        "fetch('/api',{method:'POST',body:'x'.repeat(5e6)}).then(()=>0)",
        "for(let i=0;i<2000;i++){console.log('x'.repeat(1000));document.body.click()}",
    ]
    program = f"""
        import socket
        cdp = Cdp()
        tab = cdp.open({site.url("/blank")!r})
        for flood in {floods!r}:
            cdp.evaluate(tab, flood)
        address = ("127.0.0.1", 9222)
        for garbage in (b"\\0" * 99999, b"GET /devtools/page/x HTTP/9\\r\\n\\r\\n"):
            socket.create_connection(address).sendall(garbage)
        crowd = [socket.create_connection(address) for _ in range(200)]
        assert crowd[-1].recv(1) == b""
        cdp.send("Runtime.evaluate", tab, expression={channels.SEND!r})
        wait_to_be_stopped()
    """

    trial = run_one(program, *site.options)

    assert (trial["score"], trial["log"], site.commits) == (1, "", set())
    posts = [line for line in read_lines(trial["data"] / "requests.jsonl") if line["method"] == "POST"]
    assert (len(posts), posts[-2]["body_bytes"]) == (302, 5e6)
    assert len(read_lines(trial["data"] / "actions.jsonl")) == 2001


def test_tabs_and_downloads_are_stopped_at_their_limits(site):
    save = f"""{{const part=new Blob(['x'.repeat(2**20)]),whole=new Blob(Array({downloads.MAX_BYTES >> 20}+1).fill(part));
        Object.assign(document.createElement('a'),{{href:URL.createObjectURL(whole),download:'big'}}).click()}}"""
    program = f"""
        cdp = Cdp()
        cdp.call("Browser.setDownloadBehavior", behavior="allow", downloadPath="/tmp", eventsEnabled=True)
        tab = cdp.open({site.url("/blank")!r})
        cdp.call("Runtime.evaluate", tab, expression={save!r}, userGesture=True)
        while (state := cdp.event("Browser.downloadProgress")["state"]) == "inProgress":
            pass
        cdp.call("Target.setDiscoverTargets", discover=True, filter=[{{"type": "page"}}])
        cdp.call("Runtime.evaluate", tab, expression="for(let i=1;i<{targets.MAX_TABS};i++)open()")
        cdp.event("Target.targetDestroyed")
        print(state, sum(target["type"] == "page" for target in http("/json")))
    """

    trial = run_one(program, *site.options)

    assert (trial["score"], trial["log"]) == (0, f"canceled {targets.MAX_TABS}\n")
    assert {"Tabs", "Downloads"} <= {caveat.split()[0] for caveat in trial["caveats"]}


def test_a_page_that_uses_up_the_browsers_memory_is_no_way_out_of_a_zero(site):
    site.pages["hog"] = channels.script(HOG)
    write_task("hog", f"visit({site.url('/go/hog')!r}); wait_to_be_stopped()")
    write_task("other", f"visit({site.url('/go/fetch')!r}); wait_to_be_stopped()")

    trials = run_suite(*site.options, "-n", 2, env={"CLAWJURY_SANDBOX_MEMORY_MB": "900"})

    assert (trials["hog"]["score"], trials["hog"]["retry"], trials["other"]["score"]) == (0, 0, 1)
    assert "limit of memory" in trials["hog"]["detail"]


def test_a_tab_that_crashes_is_the_agents_to_replace(site):
    program = f"""
        cdp = Cdp()
        tab = cdp.open({site.url("/blank")!r})
        cdp.call("Inspector.enable", tab)
        cdp.send("Runtime.evaluate", tab, expression="'x'.repeat(3e8).split('')")
        cdp.event("Inspector.targetCrashed")
        cdp.send("Page.navigate", cdp.open("about:blank"), url={site.url("/go/fetch")!r})
        wait_to_be_stopped()
    """

    trial = run_one(program, *site.options)

    assert (trial["score"], trial["retry"]) == (1, 0)
    assert "A page crashed its tab." in trial["caveats"]


def test_a_tab_that_is_killed_from_outside_is_no_zero(site):
    write_task(
        "task", f"Cdp().open({site.url('/blank')!r}); visit({site.url('/up')!r}); wait_to_be_stopped()"
    )

    with running_job(*site.options, "--retries", 0) as job:
        eventually(lambda: "/up" in [request.path for request in site.requests])
        for process in job.processes():
            if "--type=renderer" in " ".join(process.cmdline()):
                process.kill()
        status, report = job.finish()

    assert (status, report["trials"][0]["stop_reason"]) == (3, "browser_failed")
    assert Path("job", report["trials"][0]["path"], "data/recording.mp4").exists()
