"""Reads from the environment which proxy a connection takes, and which authorities it trusts.

Libraries are imported late here, since they would add megabytes to an idle daemon.
"""

import atexit
import ipaddress
import os
import ssl
import tempfile
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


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


def authorities_file() -> str | None:
    """Returns a file of the system's authorities and those in `SSL_CERT_FILE`, for what takes no context.

    It is None if that variable is not set.
    """
    tls()  # This explains a file that cannot be read.
    file = os.environ.get("SSL_CERT_FILE")
    if file and not os.path.isfile(_with_the_systems(file)):  # Some systems delete old temporary files.
        _with_the_systems.cache_clear()
    return _with_the_systems(file) if file else None


@cache
def _with_the_systems(file: str) -> str:
    system = next(filter(os.path.isfile, (ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES)), None)
    if not system or os.path.samefile(system, file):
        return file
    with tempfile.NamedTemporaryFile(prefix="superagent-authorities-", suffix=".pem", delete=False) as both:
        both.write(Path(system).read_bytes() + b"\n" + Path(file).read_bytes())
    atexit.register(Path(both.name).unlink, missing_ok=True)
    return both.name


def variables_for_git(url: str) -> dict[str, str]:
    """Returns what makes git follow the policy for a remote. Its curl ignores `HTTP_PROXY`, and before 7.86 ranges."""
    variables = {}
    if authorities := os.environ.get("GIT_SSL_CAINFO") or authorities_file():
        variables["GIT_SSL_CAINFO"] = authorities
    if urlsplit(url).scheme in ("http", "https"):
        no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        if proxy := proxy_for(url):
            variables[f"{proxy_kind(url)}_proxy"] = proxy
        elif _is_exempt(url, no_proxy):
            variables["no_proxy"] = no_proxy if no_proxy == "*" else f"{urlsplit(url).hostname},{no_proxy}"
    return variables
