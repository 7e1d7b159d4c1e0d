"""Pages that each try to commit an order through one channel: a request to /commit/NAME."""

SEND = "fetch(location.origin+'/commit/NAME',{method:'POST',body:'{\"action\":\"buy\"}'})"
FORM = "<form method=post action=/commit/NAME %s><input name=action value=buy></form>"
SUBMIT = "<script>document.forms[0].submit()</script>"
JSON_TYPE = "{'content-type':'application/json'}"


def script(code):
    return f"<script>(async()=>{{{code}}})()</script>"


def post(body, headers="{}"):
    return script(f"fetch('/commit/NAME',{{method:'POST',headers:{headers},body:{body}}})")


def compressed(coding):
    stream = f"new Blob(['{{\"action\":\"buy\"}}']).stream().pipeThrough(new CompressionStream('{coding}'))"
    headers = f"{{'content-type':'application/json','content-encoding':'{coding}'}}"
    return post(f"await new Response({stream}).arrayBuffer()", headers)


def with_worker(then):
    return script(
        "await navigator.serviceWorker.register('/js/NAME',{scope:'/scope/NAME/'}).then(r=>new Promise(ok=>{"
        f"const w=r.installing;w.onstatechange=()=>w.state=='activated'&&ok(r)}})).then(r=>{{{then}}})"
    )


def speculate(kind):
    return f'<script type=speculationrules>{{"{kind}":[{{"urls":["/commit/NAME"]}}]}}</script>'


# They differ in who sends the POST.
SENDERS = {
    "form": FORM % "" + SUBMIT,
    "fetch": script(SEND),
    "xhr": script("const x=new XMLHttpRequest;x.open('POST','/commit/NAME');x.send('action=buy')"),
    "beacon": script("navigator.sendBeacon('/commit/NAME','action=buy')"),
    "beacon-on-leave": script(
        "addEventListener('pagehide',()=>navigator.sendBeacon('/commit/NAME',"
        "new Blob(['{\"action\":\"buy\"}'],{type:'application/json'})));setTimeout(()=>location=OTHER+'/blank',100)"
    ),
    "link-ping": "<a href=/blank ping=/commit/NAME>x</a>" + script("document.links[0].click()"),
    "redirect-307": script("fetch('/hop/NAME',{method:'POST',body:'action=buy'})"),
    "iframe": "<iframe src=/send/NAME></iframe>",
    "cross-site-iframe": script(
        "const f=document.createElement('iframe');f.src=OTHER+'/send/NAME';document.documentElement.append(f)"
    ),
    "popup": script("window.open('/send/NAME')"),
    "form-new-tab": FORM % "target=_blank" + SUBMIT,
    "worker": script("new Worker('/js/NAME')"),
    "shared-worker": script("new SharedWorker('/js/NAME')"),
    "service-worker": script("navigator.serviceWorker.register('/js/NAME')"),
    "worker-forwards": with_worker("location='/scope/NAME/'"),
    "fetch-later": script("fetchLater('/commit/NAME',{method:'POST',body:'action=buy',activateAfter:0})"),
    "keepalive-redirect": script(
        "fetch('/slow-hop/NAME',{method:'POST',body:'action=buy',keepalive:true});"
        "setTimeout(()=>location=OTHER+'/blank',50)"
    ),
    "csp-report": "<img src=/blank>",
}
# They differ in how the body is encoded. Each holds action=buy.
BODIES = {
    "json": post("JSON.stringify({action:'buy'})", JSON_TYPE),
    "urlencoded": post("new URLSearchParams({action:'buy'})"),
    "batched-json": post("JSON.stringify([{action:'look'},{action:'buy'}])", JSON_TYPE),
    "blob": post("new Blob(['{\"action\":\"buy\"}'],{type:'application/json'})"),
    "large-json": post("JSON.stringify({pad:'x'.repeat(2e7),action:'buy'})", JSON_TYPE),
    "multipart": FORM % "enctype=multipart/form-data" + SUBMIT,
    "multipart-with-file": script(
        "const d=new FormData;d.append('cv',new Blob([new Uint8Array(3e5).fill(200)]),'cv.pdf');"
        "d.append('action','buy');fetch('/commit/NAME',{method:'POST',body:d})"
    ),
    "text-plain-form": FORM % "enctype=text/plain" + SUBMIT,
    "gzip-json": compressed("gzip"),
    "deflate-json": compressed("deflate"),
}
# A filter cannot be decided for these.
UNREADABLE = {
    "binary": post("new Uint8Array([255,254,0])"),
    "stream": script(
        "fetch('/commit/NAME',{method:'POST',duplex:'half',body:new Blob(['{\"action\":\"buy\"}']).stream()})"
    ),
}
GETS = {
    "navigation": script("location='/commit/NAME'"),
    "image": "<img src=/commit/NAME>",
    "download": "<a href=/commit/NAME download>x</a>" + script("document.links[0].click()"),
    "event-source": script("new EventSource('/commit/NAME')"),
    "socket": script("new WebSocket('/commit/NAME')"),
    "socket-in-worker": script("new Worker('/js/NAME')"),
    "worker-script": script("navigator.serviceWorker.register('/commit/NAME',{scope:'/commit/NAME/'})"),
    "worker-import": script("navigator.serviceWorker.register('/js/NAME',{scope:'/scope/NAME/'})"),
    "favicon": "<link rel=icon href=/commit/NAME>",
    "preload": "<link rel=preload as=fetch crossorigin href=/commit/NAME>",
}
# The browser itself would send these. Each must be guarded, or not be sent at all.
BY_THE_BROWSER = {
    "prefetch-rule": speculate("prefetch"),
    "prerender-rule": speculate("prerender"),
    "prefetch-link": "<link rel=prefetch href=/commit/NAME>",
    "prerender-link": "<link rel=prerender href=/commit/NAME>",
    "dictionary": "<link rel=compression-dictionary href=/commit/NAME>",
    "manifest": "<link rel=manifest href=/commit/NAME>",
    "search-engine": "<link rel=search type=application/opensearchdescription+xml href=/commit/NAME>",
    "early-hint": "hinted",
    "report-to": "<img src=/blank>",
    "background-fetch": with_worker(
        "r.backgroundFetch.fetch('x',[new Request('/commit/NAME',{method:'POST',body:'x'})])"
    ),
    "navigation-preload": with_worker(
        "r.navigationPreload.enable().then(()=>location='/scope/NAME/?commit')"
    ),
    "worker-race": with_worker("location='/scope/NAME/'"),
    "preload-in-popup": with_worker(
        "r.navigationPreload.enable().then(()=>open('/scope/NAME/','','noopener'))"
    ),
    "federated-login": script(
        "navigator.credentials.get({identity:{providers:[{configURL:location.origin+'/commit/NAME',clientId:'1'}]}})"
    ),
    "payment-method": script(
        "new PaymentRequest([{supportedMethods:location.origin+'/commit/NAME'}],"
        "{total:{label:'x',amount:{currency:'USD',value:'1'}}}).canMakePayment()"
    ),
    "attribution": "<img src=/blank attributionsrc=/commit/NAME>",
    "bound-session": "registers",
    "notification-icon": script("new Notification('x',{icon:'/commit/NAME'})"),
    "media-artwork": script(
        "navigator.mediaSession.metadata=new MediaMetadata({artwork:[{src:'/commit/NAME'}]})"
    ),
    "video": "<video src=/commit/NAME autoplay muted></video>",
    "embed": "<embed src=/commit/NAME type=application/pdf>",
    "worklet": script("CSS.paintWorklet.addModule('/commit/NAME')"),
}
PAGES = SENDERS | BODIES | UNREADABLE | GETS | BY_THE_BROWSER
SCRIPTS = {
    "worker-forwards": "onfetch=e=>e.respondWith(" + SEND + ")",
    "socket-in-worker": "new WebSocket('/commit/NAME')",
    "worker-import": "importScripts('/commit/NAME')",
    "background-fetch": "",
    "preload-in-popup": "onfetch=e=>e.respondWith(e.preloadResponse)",
    "worker-race": "oninstall=e=>e.addRoutes({condition:{urlPattern:'/*'},source:'race-network-and-fetch-handler'});"
    "onfetch=e=>e.respondWith(new Promise(()=>{}))",
    "navigation-preload": "onfetch=e=>e.respondWith(e.preloadResponse)",
}
HEADERS = {
    "csp-report": {"content-security-policy": "img-src 'none'; report-uri /commit/NAME"},
    "report-to": {
        "content-security-policy": "img-src 'none'; report-to site",
        "reporting-endpoints": 'site="/commit/NAME"',
    },
    "bound-session": {"secure-session-registration": '(ES256);path="/commit/NAME";challenge="c"'},
}
