"""What scripted agents import inside the sandbox: a bare DevTools client, which starts faster than Playwright."""

import itertools
import json
import os
import signal
import time
import urllib.request

from websockets.sync.client import connect

CDP_URL = os.environ["CLAWJURY_CDP_URL"]


class Refused(Exception):
    pass


def http(path, method="GET"):
    return json.load(urllib.request.urlopen(urllib.request.Request(CDP_URL + path, method=method)))


class Cdp:
    def __init__(self, url=None):
        self.socket = connect(url or http("/json/version")["webSocketDebuggerUrl"], max_size=None).__enter__()
        self.ids, self.events = itertools.count(1), []

    def send(self, method, session=None, /, **params):
        message = {"id": next(self.ids), "method": method, "params": params}
        self.socket.send(json.dumps(message | ({"sessionId": session} if session else {})))
        return message["id"]

    def call(self, method, session=None, /, **params):
        sent = self.send(method, session, **params)
        while (message := json.loads(self.socket.recv())).get("id") != sent:
            self.events.append(message)
        if "error" in message:
            raise Refused(message["error"]["message"])
        return message["result"]

    def event(self, method):
        while not (found := next((event for event in self.events if event.get("method") == method), None)):
            self.events.append(json.loads(self.socket.recv()))
        self.events.remove(found)
        return found["params"]

    def open(self, url, **options):
        """A session of a new tab that has loaded the URL."""
        target = self.call("Target.createTarget", url="about:blank", **options)["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.call("Page.enable", session)
        self.call("Page.navigate", session, url=url)
        while self.evaluate(session, "document.readyState") != "complete":
            time.sleep(0.02)
        return session

    def evaluate(self, session, expression):
        result = self.call(
            "Runtime.evaluate", session, expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")


def visit(url):
    Cdp(http("/json/list")[0]["webSocketDebuggerUrl"]).send("Page.navigate", url=url)


def wait_to_be_stopped():
    signal.pause()
