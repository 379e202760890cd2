"""Reads the provider's `Authentication-Results` headers, and ignores those that the sender may have written."""

import re
from dataclasses import dataclass
from email.message import Message as Mail

from superagent.config.sources.mail import MailSettings
from superagent.connectors.sources.mail.headers import raw

MICROSOFT = "mx.microsoft.com"
"""The `authserv_id` of Microsoft's servers, which mostly leave their name out."""

_VERDICT = re.compile(r"\s*([\w-]+)\s*=\s*(\w+)")
_CHECKED_SENDER = re.compile(r"\sheader\.from\s*=\s*<?([^\s>]+)")
_PRELIMINARY = re.compile(r"arc|bimi|x-.*")
"""The checks that Fastmail and iCloud report in headers of their own, above the one with the DMARC result."""


@dataclass(frozen=True)
class _Results:
    authority: str
    methods: frozenset[str]
    dmarc: frozenset[tuple[str, ...]]
    """Each DMARC result, followed by the domain or address that it is for."""


def unverified(message: Mail, sender: str, mailbox: MailSettings) -> str:
    """Returns why the provider does not vouch for the sender's address, or an empty string if it does."""
    results = _deciding_results(message, mailbox.authserv_id)
    if not results or not results.authority:
        return "the provider reported no DMARC check"
    if not _within(results.authority, mailbox.authserv_id):
        return f"the DMARC check was reported by {results.authority[:100]}, but authserv_id is {mailbox.authserv_id}"
    domain = sender.rpartition("@")[2]
    if results.authority == MICROSOFT and mailbox.address.endswith(f"@{domain}") and _is_internal(message, results):
        return ""
    match list(results.dmarc):
        # mail.ru and Zoho name the whole address. Others name the parent domain whose DMARC record applied.
        case [("pass", checked)] if checked == sender or ("." in checked and _within(domain, checked)):
            return ""
    return f"no DMARC pass for {domain}"


def _deciding_results(message: Mail, authserv_id: str) -> _Results | None:
    """Returns the topmost header that reports more than preliminary checks.

    A header below that one is never read, even if that one has no DMARC result, because the sender's own headers may
    follow the provider's directly. A `Received` header ends the search for the same reason.
    """
    begun = False
    for name, value in message.raw_items():
        if name.lower() == "authentication-results":
            results = _parse(" ".join(value.lower().split()))
            begun = True
            preliminary = results.methods and all(map(_PRELIMINARY.fullmatch, results.methods))
            if not preliminary or not _within(results.authority, authserv_id):
                return results
        elif begun and name.lower() in ("received", "received-spf"):
            break
    return None


def _is_internal(message: Mail, results: _Results) -> bool:
    """Tells whether Microsoft 365 took the mail from a user of the same organisation, for whom it checks no DMARC."""
    # Exchange removes this header from outside mail, stamps that mail Anonymous, and gives it an SPF result.
    stamps = [value.lower() for value in raw(message, "x-ms-exchange-organization-authas")]
    return stamps == ["internal"] and results.methods == {"dkim", "dmarc"}


def _parse(value: str) -> _Results:
    clauses = _without_asides(value).split(";")
    authority = MICROSOFT if _VERDICT.match(clauses[0]) else clauses[0].strip().partition(" ")[0]
    verdicts = [verdict for clause in clauses if (verdict := _VERDICT.match(clause))]
    return _Results(
        authority,
        frozenset(verdict[1] for verdict in verdicts),
        frozenset(
            (verdict[2], *_CHECKED_SENDER.findall(verdict.string)) for verdict in verdicts if verdict[1] == "dmarc"
        ),
    )


def _without_asides(value: str) -> str:
    """Removes a header's comments and quoted strings, where the provider repeats text that the sender chose.

    If one is never closed, it may hide the real result, so nothing is returned.
    """
    kept = []
    depth = 0
    quoted = False
    for token in re.findall(r"\\?.", value):
        if token == '"' and not depth:
            quoted = not quoted
        elif token == "(" and not quoted:
            depth += 1
        elif token == ")" and depth:
            depth -= 1
        elif not depth and not quoted:
            kept.append(token)
    return "" if depth or quoted else "".join(kept)


def _within(name: str, domain: str) -> bool:
    return f".{name}".endswith(f".{domain}")
