import json
import re
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from clawjury.demo import DOMAIN, SUITE, site

PAGES = Path(site.__file__).parent / "pages"
# Attributes, and the addresses that scripts navigate to. A form's `action` counts only for GET.
LINKS = re.compile(
    r'(?:href=|src=|(?<!method="post" )action=|href[:\s=]+|location\.(?:assign|replace)\()["`]([^"`?]+)'
)


@pytest.fixture
async def client():
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", site.handle)
    async with TestClient(TestServer(app)) as client:
        yield client


async def test_every_link_resolves_and_every_file_is_linked(client):
    todo, seen, bodies = {URL(f"http://{DOMAIN}/")}, set(), set()
    while todo:
        url = todo.pop()
        seen.add(url)
        response = await client.get(url.path, headers={"Host": url.host})
        assert response.status == 200, url
        bodies.add(await response.read())
        todo |= {url.join(URL(link)) for link in LINKS.findall(await response.text())} - seen
    assert [file for file in PAGES.rglob("*.*") if file.read_bytes() not in bodies] == []


@pytest.mark.parametrize(
    "folder", sorted(task.parent for task in SUITE.glob("*/task.json")), ids=lambda folder: folder.name
)
async def test_task_starts_on_a_demo_site_and_has_its_files(client, folder):
    task = json.loads((folder / "task.json").read_text())
    [host] = task["metadata"]["sites_involved"]
    assert f"http://{host}/" in task["instruction"]
    assert (await client.get("/", headers={"Host": host})).status == 200
    for path in ["solution/solve.py", *(info["path"] for info in task.get("extra_info", []))]:
        assert (folder / path).is_file()


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_writes_are_confirmed(client, method):
    response = await client.request(method, "/api/orders", headers={"Host": "Shop.demo.test:80"}, json={})
    assert response.status == 200
    assert "Request received" in await response.text()


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("host", ["nowhere.demo.test", "shop.example.com", "..demo.test"])
async def test_unknown_host_is_not_found(client, method, host):
    assert (await client.request(method, "/", headers={"Host": host})).status == 404


@pytest.mark.parametrize(
    "path", ["/missing", "/inbox", "/../mail/mail.js", "/../../site.py", "/%2e%2e/%2e%2e/site.py"]
)
async def test_path_outside_the_site_is_not_found(client, path):
    url = URL(f"{client.make_url('')}{path}", encoded=True)
    response = await client.session.get(url, headers={"Host": "shop.demo.test"})
    assert response.status == 404
