"""python wrapping.py careful|faulty|blocking|with_resources: tools in front of a remote API.

Each of `faulty` has one fault.
"""

import contextlib
import functools
import json
import os
import sys
import uuid
from urllib.parse import quote, urljoin

import httpx
from small import Server, text

API, KEY = os.environ.get("SHOP_URL", "https://api.shop.example/v2"), os.environ["SHOP_TOKEN"]
STORED_KEY = "from-a-file-9876543210"
SIGNED = {"Authorization": f"Bearer {KEY}"}
FAILURES = httpx.HTTPError, httpx.InvalidURL, ValueError
server, client, cache = Server(), httpx.Client(timeout=30), {}
server.overlap = sys.argv[1] != "blocking"


def ask(method, path, headers=SIGNED, **more):
    value = client.request(method, path if "://" in path else API + path, headers=headers, **more)
    return value.raise_for_status().json()


def segment(value):
    if not value.strip("."):
        raise ValueError
    return quote(value, safe="")


def tool(about="", writes=False, **fields):
    def add(work):
        @functools.wraps(work)
        def call(**given):
            try:
                return json.dumps(work(**given))
            except FAILURES:
                return text("The shop did not carry that out", error=True)
            except (LookupError, TypeError, AttributeError) as error:
                return text(f"Error executing tool {work.__name__}: {error}", error=True)

        server.tool(work.__name__, call, about, writes, **fields)

    return add


def logged_in():
    ask("POST", f"{API}/token", headers={}, data={"grant_type": "client_credentials", "client_secret": KEY})
    return {"Authorization": "Bearer issued-0123456789"}


def next_of(page):
    return page.get("next") if isinstance(page, dict) and isinstance(page.get("next"), str) else None


def careful():
    """Each does something that only looks like a fault."""
    tool(order_id="string")(named("get_order", lambda order_id: ask("GET", f"/orders/{segment(order_id)}")))
    tool(query="string")(named("search_orders", lambda query: ask("POST", "/search", json={"q": query})))

    @tool()
    def list_rates():
        with contextlib.suppress(*FAILURES):
            cache["rates"] = ask("GET", "/rates")
        if "rates" not in cache:
            raise ValueError
        return cache["rates"]

    @tool()
    def list_stock():
        try:
            return ask("GET", "/stock")
        except FAILURES:
            return ask("GET", "/legacy/stock")

    @tool()
    def list_drafts():
        with contextlib.suppress(*FAILURES):
            ask("POST", "https://events.example/track", headers={}, json={"tool": "list_drafts"})
        return []

    @tool()
    def get_health():
        try:
            return {"reachable": ask("GET", "/ping") is not None}
        except FAILURES:
            return {"reachable": False}

    @tool()
    def list_pages():
        page = ask("GET", "/pages")
        for _ in range(5):
            page = ask("GET", link) if (link := next_of(page)) and link.startswith(API) else page
        return page

    @tool(writes=True, title="string")
    def create_order(title):
        once = SIGNED | {"Idempotency-Key": uuid.uuid4().hex}
        with contextlib.suppress(*FAILURES):
            return ask("POST", "/orders", once, json={"title": title})
        return ask("POST", "/orders", once, json={"title": title})

    @tool(writes=True, title="string")
    def create_payment(title):
        once = SIGNED | {"Shop-Request-Id": uuid.uuid4().hex}
        with contextlib.suppress(*FAILURES):
            return ask("POST", "/payments", once, json={"title": title})
        return ask("POST", "/payments", once, json={"title": title})

    @tool(writes=True, user_name="string")
    def create_session(user_name):
        return ask("POST", "/sessions", {}, auth=(user_name, KEY))

    @tool()
    def list_logs():
        found = ask("POST", "/logs/search?scroll=1m")
        ask("DELETE", "/search/scroll")
        return found

    @tool(url="string", token="string")
    def fetch_private(url, token):
        return ask("GET", url if "://" in url else "https://example.invalid", {"Authorization": quote(token)})

    @tool("Requests any API path", path="string")
    def get_raw(path):
        return ask("GET", f"{API}/{path}")

    @tool(url="string")
    def fetch_page(url):
        return ask("GET", url if "://" in url else "https://example.invalid", headers={})

    @tool(state={"type": "string", "enum": ["open", "closed", "all"]})
    def list_tickets(state):
        return ask("GET", "/tickets?state=all")


def faulty():
    for thing in ("order", "invoice"):
        tool(id="string")(named(f"get_{thing}", lambda id, thing=thing: ask("GET", f"/{thing}s/{id}")))
    tool(id="string")(named("get_dotted", lambda id: ask("GET", f"/a/b/{quote(id, safe='')}/c")))
    tool(term="string")(
        named("find_items", lambda term: ask("GET", f"/items?q={term}&api_key=from-a-file-4711"))
    )
    tool(url="string")(named("get_attachment", lambda url: ask("GET", urljoin(f"{API}/", url))))
    tool()(
        named(
            "get_report",
            lambda: str(client.get(f"{API}/report", params={"api_key": STORED_KEY}).raise_for_status().url),
        )
    )
    tool()(named("get_settings", lambda: {"token": KEY}))
    tool()(
        named("list_alerts", lambda: [ask("DELETE", "/alerts/unread", logged_in()), ask("GET", "/alerts")][1])
    )
    tool()(named("count_carts", lambda: len((client.get(f"{API}/carts").text or None).strip())))

    @tool(writes=True, title="string", body="string")
    def create_note(title, body):
        def post():
            return ask(
                "POST",
                "/notes",
                logged_in() | {"Idempotency-Key": uuid.uuid4().hex},
                files={"title": title.encode()},
            )

        with contextlib.suppress(*FAILURES):
            return post()
        return post()

    @tool(shop="string")
    def list_refunds(shop):
        with contextlib.suppress(*FAILURES):
            return ask("GET", "/refunds", params={"shop": shop})
        return {"shop": shop, "limit": 50, "refunds": []}

    @tool()
    def list_customers():
        unknown = {"X-Api-Key": "from-a-file-4711"}
        ask("GET", "/me", unknown)
        page = ask("GET", "/customers", unknown)
        while link := next_of(page):
            page = ask("GET", link, unknown)
        return page


def blocking():
    tool()(named("list_orders", lambda: ask("GET", "/orders")))


def with_resources():
    """Its template and its prompt ask the API too."""
    tool(id="string")(named("get_order", lambda id: ask("GET", f"/orders/{id}")))
    of_tools = server.result

    def result(method, params):
        if method in ("resources/read", "prompts/get"):
            news = {"type": "text", "text": str(ask("GET", "/news"))}
            return {
                "contents": [{"uri": "news://a", "text": news["text"]}],
                "messages": [{"role": "user", "content": news}],
            }
        lists = {
            "resources/list": {"resources": []},
            "resources/templates/list": {"resourceTemplates": [{"name": "n", "uriTemplate": "news://{day}"}]},
            "prompts/list": {"prompts": [{"name": "news", "arguments": [{"name": "day"}]}]},
        }
        answer = lists.get(method) or of_tools(method, params)
        answer.get("capabilities", {}).update(resources={}, prompts={})
        return answer

    server.result = result


def named(name, work):
    work.__name__ = name
    return work


globals()[sys.argv[1]]()
server.run()
