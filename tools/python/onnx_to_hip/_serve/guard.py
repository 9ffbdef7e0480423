"""Who may use the server: whoever has its key, or without one this machine's own programs."""

import hmac

from aiohttp import hdrs, web
from yarl import URL

from .fields import RefusalError
from .options import is_loopback

_OPEN_PATHS = ("/health",)


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(URL(url).host)
    except ValueError:
        return False


def local_origin(request: web.BaseRequest) -> str | None:
    """That of the page which asks, if this machine serves the page."""
    origin = request.headers.get(hdrs.ORIGIN)
    return origin if origin and _names_loopback(origin) else None


def _check_is_local(request: web.Request) -> None:
    """A browser sends any page's requests to loopback, but says where that page is from."""
    headers = request.headers
    is_from_a_page = hdrs.ORIGIN in headers or headers.get("Sec-Fetch-Site") == "cross-site"
    if is_from_a_page and not local_origin(request):
        raise RefusalError("web pages from other hosts may not use this server", status=403)
    # Such a page can also have its own name resolve to loopback.
    if not _names_loopback(f"//{headers.get(hdrs.HOST, 'localhost')}"):
        raise RefusalError(
            "the Host header names another host, expected localhost or a loopback address. "
            "Behind a proxy, give the server an API key",
            status=403,
        )


def check_access(request: web.Request, key: str | None) -> None:
    if key is None:
        _check_is_local(request)
        return
    scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode(errors="replace"), key.encode())
    needs_none = request.path in _OPEN_PATHS or request.method == hdrs.METH_OPTIONS
    if not (needs_none or (is_right and scheme.lower() == "bearer")):
        message = "the API key is wrong or missing, expected the header Authorization: Bearer KEY"
        raise RefusalError(message, status=401, code="invalid_api_key")


async def allow_local_pages(request: web.Request, response: web.StreamResponse) -> None:
    if origin := local_origin(request):
        asked = request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_HEADERS, "")
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = origin
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_HEADERS] = asked
