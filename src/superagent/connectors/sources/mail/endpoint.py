"""Works out from a mail server's URL how to connect to it."""

import ipaddress
import socket
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from pydantic import AnyUrl

from superagent import network
from superagent.connectors.sources.client import reaching

TIMEOUT_SECONDS: float = 30

_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


class Security(Enum):
    TLS = auto()
    STARTTLS = auto()
    NONE = auto()


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    host: str
    port: int
    security: Security

    @classmethod
    def of(cls, url: AnyUrl) -> Self:
        host = (url.host or "").strip("[]")
        port = url.port or _PORTS[url.scheme]
        if url.scheme.endswith("s"):
            return cls(url.scheme, host, port, Security.TLS)
        return cls(url.scheme, host, port, Security.NONE if _is_loopback(host) else Security.STARTTLS)

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    def connect(self) -> socket.socket:
        """Returns a socket that leads to the server. It blocks."""
        if self.security is Security.NONE:  # That is allowed only because it never leaves this machine.
            return socket.create_connection((self.host, self.port), TIMEOUT_SECONDS)
        return network.connect(self.url, TIMEOUT_SECONDS)

    def reaching(self, *library_errors: type[Exception]) -> AbstractContextManager[None]:
        protocol = self.scheme[:4]
        return reaching(f"the {protocol.upper()} server", self.url, *library_errors, setting=f"{protocol}_url")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
