"""The one policy for reaching other machines: which proxy to take, whom to trust, and what a failure means.

Left to themselves, libraries disagree: some ignore `HTTPS_PROXY`, some the ranges in `NO_PROXY`, and some let
`SSL_CERT_FILE` replace the system's authorities. So each is told by this package, and reads none of those variables.
"""

from superagent.network.failures import explain, is_failure
from superagent.network.policy import Misconfigured, authorities_file, proxy_for, tls, variables_for_git
from superagent.network.tunnels import connect, open_tunnel

__all__ = [
    "Misconfigured",
    "authorities_file",
    "connect",
    "explain",
    "is_failure",
    "open_tunnel",
    "proxy_for",
    "tls",
    "variables_for_git",
]
