"""Says in plain words why a connection failed, and what to do about it."""

import socket
import ssl

from superagent.network.policy import Misconfigured, place_of, proxy_for, proxy_kind

_UNTRUSTED = "If a private authority signed it, set SSL_CERT_FILE to that authority's PEM file."
_CAUSES: dict[type[BaseException], str] = {
    socket.gaierror: "the name was not found",
    ConnectionRefusedError: "the connection was refused",
    TimeoutError: "no answer came in time",
}
_FAILURES: tuple[type[BaseException], ...] = (Misconfigured, ssl.SSLError, ConnectionError, *_CAUSES)


def is_failure(error: BaseException) -> bool:
    """Tells whether a failed connection is what led to an error."""
    return any(isinstance(cause, _FAILURES) for cause in _causes(error))


def explain(error: BaseException, service: str = "the other end", url: str = "", setting: str = "the address") -> str:
    """Returns the cause and the remedy of a failed connection to `url`, of which it shows only the host.

    `setting` names where that URL is set.
    """
    causes = _causes(error)
    for cause in causes:
        if isinstance(cause, Misconfigured):
            return str(cause)
    place = f"{service} at {place_of(url)}" if url else service
    remedy = f"Check {setting} and the network."
    if url and (proxy := proxy_for(url)):
        place += f" through the proxy {place_of(proxy)}"
        variable = f"{proxy_kind(url).upper()}_PROXY"
        remedy = f"Check {variable} and that the proxy allows this host and port, or add the host to NO_PROXY."
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"The certificate of {place} is not trusted ({cause.verify_message}). {_UNTRUSTED}"
        for kind, words in _CAUSES.items():
            if isinstance(cause, kind):
                return f"Cannot reach {place}: {words}. {remedy}"
    said = next(filter(None, map(str, reversed(causes))), "it was closed")
    return f"The connection to {place} failed ({said.rstrip('.')}). {remedy}"


def _causes(error: BaseException) -> list[BaseException]:
    """Returns an error and those that led to it, since each library wraps the system's errors in its own."""
    causes = []
    cause: BaseException | None = error
    while cause and cause not in causes:
        causes.append(cause)
        held = cause.exceptions if isinstance(cause, BaseExceptionGroup) else cause.args
        wrapped = (each for each in held if isinstance(each, BaseException))
        cause = next(wrapped, cause.__cause__ or cause.__context__)
    return causes
