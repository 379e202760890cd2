"""Reads from the environment which proxy a connection takes, and which authorities it trusts.

Libraries are imported late here, since they would add megabytes to an idle daemon.
"""

import ipaddress
import os
import ssl
from functools import cache
from urllib.parse import urlsplit

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")


class Misconfigured(OSError):
    """A variable about proxies or certificates is wrong. The text names it, and the remedy."""


def proxy_for(url: str) -> str | None:
    """Returns the URL of the proxy that a connection takes, or None if it is direct."""
    from urllib import request

    proxies = request.getproxies()
    proxy = proxies.get(proxy_kind(url)) or proxies.get("all")
    if not proxy or _is_exempt(url, proxies.get("no", "")) or request.proxy_bypass(place_of(url)):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if urlsplit(proxy).scheme not in _PROXY_SCHEMES:
        variable = f"{proxy_kind(url).upper()}_PROXY"
        raise Misconfigured(f"The proxy {place_of(proxy)} is of an unknown kind. Set {variable} to an http:// URL.")
    return proxy


def proxy_kind(url: str) -> str:
    """Returns `http` if `HTTP_PROXY` is the variable for a URL, and `https` if `HTTPS_PROXY` is, as for mail."""
    return "http" if urlsplit(url).scheme in ("http", "ws") else "https"


def place_of(url: str) -> str:
    """Returns a URL's host and port without the rest, which may hold a password or a token."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _is_exempt(url: str, no_proxy: str) -> bool:
    """Tells whether `NO_PROXY` covers a URL's host. As in curl, a name is not resolved to see if it is in a range."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = parts.port or (80 if proxy_kind(url) == "http" else 443)
    return any(_covers(entry, host, port) for entry in no_proxy.lower().replace(",", " ").split())


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removeprefix("*").strip(".")
        return f".{host}".endswith(f".{domain}")


def tls(protocol: str = "http") -> ssl.SSLContext:
    """Returns a context that trusts the system's authorities, and those in `SSL_CERT_FILE` and `SSL_CERT_DIR` too.

    Each protocol has its own, because an HTTP client makes its context announce HTTP, which a mail server may refuse.
    """
    return _tls(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None, protocol)


@cache
def _tls(file: str | None, folder: str | None, protocol: str) -> ssl.SSLContext:
    import httpx2

    context = httpx2.create_ssl_context(trust_env=False)
    try:
        if file or folder:
            context.load_verify_locations(file, folder)
    except OSError:
        raise Misconfigured("SSL_CERT_FILE does not name a readable PEM file. Correct it, or unset it.") from None
    return context
