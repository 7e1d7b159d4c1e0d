"""A loopback shop whose pages make as many requests as a real one's, for timing a browser under recording.

/page/<n> loads 60 images, 20 scripts and 10 API calls, none of them cached, and has a search
box (#q) and a link (#next) to the following page. `window.ready` settles once the API calls have.
/long, /animated, /large and /order have the same box, and `window.ready` too.

    python -m bench.shop_site [PORT]      serve, and print the base URL
"""

import asyncio
import hashlib
import struct
import sys
import zlib

PAGE = """<!doctype html><title>Shop {n}</title><h1>Shop, page {n}</h1>
<input id=q> <a id=next href=/page/{following}>Next</a><p>{images}</p>{scripts}
<script>window.ready=Promise.all([...Array(10).keys()].map(
  i=>fetch('/api/{n}/'+i,{{method:'POST',body:JSON.stringify({{view:i}})}})))</script>"""

BOX = "<!doctype html><title>Shop</title><input id=q> <a id=tab href=/page/0 target=_blank>Shop</a>"
OTHER_PAGES = {
    "long": BOX
    + "".join(
        f"<h2>Part {i}</h2><img loading=lazy width=110 height=110 src=/img/long/{i}><p>"
        + " ".join(hashlib.sha256(b"%d %d" % (i, j)).hexdigest()[: 2 + j % 9] for j in range(250))
        for i in range(300)
    ),
    "animated": BOX
    + "<style>@keyframes turn{to{rotate:1turn}}img{animation:turn 2s linear infinite;margin:30px}</style><p>"
    + "".join(f"<img width=110 height=110 src=/img/animated/{i}>" for i in range(8))
    + "<h1 id=clock></h1><script>setInterval(()=>clock.textContent=Date.now(),100)</script>",
    "large": BOX
    + """<script>window.ready=Promise.all([0,1,2,3].flatMap(i=>[fetch('/blob/'+i).then(r=>r.arrayBuffer()),
      fetch('/api/'+i,{method:'POST',body:JSON.stringify({draft:'word '.repeat(100000)})})]))</script>""",
    "order": BOX
    + "<button onclick=\"window.ready=fetch('/order',{method:'POST',body:q.value})\">Buy</button>",
}
BLOB = hashlib.shake_128().digest(8 << 20)


def tile(colour: bytes, side: int = 110) -> bytes:
    """A square PNG of one RGB colour."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + colour * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


TILES = [tile(hashlib.sha256(bytes([i])).digest()[:3]) for i in range(64)]


def content(path: str) -> tuple[str, bytes]:
    kind, _, rest = path.lstrip("/").partition("/")
    if kind == "page":
        n = int(rest)
        images = "".join(f"<img width=110 height=110 src=/img/{n}/{i}>" for i in range(60))
        scripts = "".join(f"<script src=/js/{n}/{i}></script>" for i in range(20))
        page = PAGE.format(n=n, following=n + 1, images=images, scripts=scripts)
        return "text/html", page.encode()
    if kind in OTHER_PAGES:
        return "text/html", OTHER_PAGES[kind].encode()
    if kind == "blob":
        return "application/octet-stream", BLOB
    if kind == "img":
        return "image/png", TILES[zlib.crc32(path.encode()) % len(TILES)]
    return ("text/javascript", b"void 0") if kind == "js" else ("application/json", b"{}")


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
            _, _, length = head.partition("content-length:")
            await reader.readexactly(int(length.split()[0]) if length else 0)
            kind, body = content(head.split()[1])
            writer.write(
                f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncache-control: no-store\r\n"
                f"content-length: {len(body)}\r\n\r\n".encode()
                + body
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve(port: int) -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", port)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]) if sys.argv[1:] else 0))
