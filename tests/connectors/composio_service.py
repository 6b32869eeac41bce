"""A loopback stand-in for Composio. Its routes and fields are those that the SDK's source names.

with composio_service(monkeypatch) as service:
    apps.set_key(KEY)
    apps.connect("github", browser)
"""

import itertools
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Route

from tests.connectors.servers import listening

KEY = "ak_stand_in_0123456789"
VERSION = "20260901_00"
PAGE = 2
API = "/api/v3.1"

APPS = {
    "gmail": ("Gmail", "Read and send mail.", "OAUTH2", ["SEND_EMAIL"]),
    "sentry": ("Sentry", "Errors, linked to GitHub commits.", "API_KEY", ["LIST_ERRORS"]),
    "github": ("GitHub", "Code hosting.", "OAUTH2", ["CREATE_ISSUE", "LIST_ISSUES", "STAR_REPO"]),
    "hackernews": ("Hacker News", "Stories and comments.", "NO_AUTH", ["GET_STORY"]),
    "ledgerly": ("Ledgerly", "Needs an OAuth app of the user's own.", "OAUTH1", []),
}


class Service:
    def __init__(self):
        self.requests = []
        """(method, path) of everything that arrived."""
        self.auth_configs = {}
        self.accounts = {}
        self.executed = []
        """(tool slug, request body) of each call."""
        self.sign_in_outcome = "ACTIVE"
        self.outage = None
        """Requests whose path holds this text get a 503."""
        self._ids = itertools.count(1)
        self._routes = Starlette(
            routes=[
                Route(f"{API}/toolkits", self._toolkits),
                Route(f"{API}/toolkits/{{slug}}", self._toolkit),
                Route(f"{API}/tools", self._tools),
                Route(f"{API}/tools/{{slug}}", self._tool),
                Route(f"{API}/tools/execute/{{slug}}", self._execute, methods=["POST"]),
                Route(f"{API}/auth_configs", self._auth_configs, methods=["GET", "POST"]),
                Route(f"{API}/connected_accounts", self._accounts),
                Route(f"{API}/connected_accounts/link", self._link, methods=["POST"]),
                Route(f"{API}/connected_accounts/{{id}}", self._account, methods=["GET", "DELETE"]),
                Route("/sign-in/{id}", self._sign_in),
            ]
        )

    async def __call__(self, scope, receive, send):
        app = self._routes
        if scope["type"] == "http":
            self.requests.append((scope["method"], scope["path"]))
            if scope["path"].startswith(API) and dict(scope["headers"]).get(b"x-api-key") != KEY.encode():
                app = _error(401, "Invalid API key")
            elif self.outage and self.outage in scope["path"]:
                app = _error(503, "Down for maintenance")
        await app(scope, receive, send)

    async def _toolkits(self, request):
        return _page(request, [_toolkit(slug) for slug in APPS])

    async def _toolkit(self, request):
        return JSONResponse(_toolkit(request.path_params["slug"]))

    async def _tools(self, request):
        app = request.query_params["toolkit_slug"]
        return _page(request, [_tool(f"{app.upper()}_{name}") for name in APPS[app][3]])

    async def _tool(self, request):
        return JSONResponse(_tool(request.path_params["slug"]))

    async def _execute(self, request):
        slug, body = request.path_params["slug"], await request.json()
        self.executed.append((slug, body))
        account = self.accounts.get(body.get("connected_account_id"), {})
        if not _tool(slug)["no_auth"] and account.get("status") != "ACTIVE":
            return _error(400, "No connected account found")
        if not body["arguments"].get("title"):
            return JSONResponse({"data": {}, "error": "A title is required", "successful": False})
        return JSONResponse({"data": {"made": body["arguments"]["title"]}, "error": None, "successful": True})

    async def _auth_configs(self, request):
        if request.method == "GET":
            app = request.query_params["toolkit_slug"]
            return _page(
                request, [each for each in self.auth_configs.values() if each["toolkit"]["slug"] == app]
            )
        body = await request.json()
        config = {
            "id": f"ac_{next(self._ids)}",
            "toolkit": body["toolkit"],
            "status": "ENABLED",
            "auth_scheme": APPS[body["toolkit"]["slug"]][2],
            "is_composio_managed": body["auth_config"]["type"] == "use_composio_managed_auth",
        }
        self.auth_configs[config["id"]] = config
        return JSONResponse({"auth_config": config, "toolkit": body["toolkit"]}, 201)

    async def _accounts(self, request):
        return _page(request, [])

    async def _link(self, request):
        body, account = await request.json(), f"ca_{next(self._ids)}"
        toolkit = self.auth_configs[body["auth_config_id"]]["toolkit"]
        self.accounts[account] = {
            "id": account,
            "status": "INITIATED",
            "user_id": body["user_id"],
            "toolkit": toolkit,
        }
        url = f"{request.base_url}sign-in/{account}"
        return JSONResponse({"connected_account_id": account, "redirect_url": url, "link_token": "lk"}, 201)

    async def _account(self, request):
        account = request.path_params["id"]
        if account not in self.accounts:
            return _error(404, "Connected account not found")
        if request.method == "DELETE":
            del self.accounts[account]
            return JSONResponse({"success": True})
        return JSONResponse(self.accounts[account])

    async def _sign_in(self, request):
        self.accounts[request.path_params["id"]]["status"] = self.sign_in_outcome
        return PlainTextResponse("You can close this tab.")


@contextmanager
def composio_service(monkeypatch):
    """Run the stand-in, and point the SDK at it, in this process and its children."""
    service = Service()
    with listening(service) as url:
        monkeypatch.setenv("COMPOSIO_BASE_URL", url)
        yield service


def _toolkit(slug):
    name, description, scheme, tools = APPS[slug]
    return {
        "slug": slug,
        "name": name,
        "no_auth": scheme == "NO_AUTH",
        "auth_schemes": [scheme],
        "auth_config_details": [{"mode": scheme, "name": name}],
        "composio_managed_auth_schemes": [scheme] if scheme == "OAUTH2" else [],
        "meta": {"description": description, "tools_count": len(tools), "version": VERSION},
    }


def _tool(slug):
    app = slug.partition("_")[0].lower()
    return {
        "slug": slug,
        "name": slug.title(),
        "description": f"Does {slug}.",
        "input_parameters": {"type": "object", "properties": {"title": {"type": "string"}}},
        "output_parameters": {"type": "object"},
        "no_auth": APPS[app][2] == "NO_AUTH",
        "is_deprecated": False,
        "toolkit": {"slug": app, "name": APPS[app][0], "logo": ""},
        "version": VERSION,
    }


def _page(request, items):
    start = int(request.query_params.get("cursor", 0))
    cursor = str(start + PAGE) if start + PAGE < len(items) else None
    return JSONResponse(
        {"items": items[start : start + PAGE], "next_cursor": cursor, "total_items": len(items)}
    )


def _error(status, message):
    return JSONResponse({"error": {"message": message, "status": status, "code": status}}, status)
