from enum import StrEnum, auto
from typing import Annotated

from pydantic import AfterValidator, AnyUrl, StringConstraints, UrlConstraints

from superagent.config.base import Section, SourceSettings


def _without_login(url: AnyUrl) -> AnyUrl:
    if url.username or url.password:
        raise ValueError("leave the login out of the URL: set username, and put the password in its variable")
    return url


ImapUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["imaps", "imap"], host_required=True)]
SmtpUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["smtps", "smtp"], host_required=True)]


class Grant(StrEnum):
    """The way in which an OAuth access token is obtained."""

    REFRESH_TOKEN = auto()
    """The mailbox's user has consented once, as with Gmail."""
    CLIENT_CREDENTIALS = auto()
    """An administrator has given the app access to the mailbox, as with Microsoft 365."""


class OAuth(Section):
    token_url: Annotated[AnyUrl, UrlConstraints(allowed_schemes=["https"], host_required=True)]
    client_id: str
    grant: Grant = Grant.REFRESH_TOKEN
    scope: str = ""
    client_secret_env: str = ""
    refresh_token_env: str = ""


class MailSettings(SourceSettings):
    connector = "superagent.connectors.sources.mail.source:MailSource"
    private_threads = True

    type: str = "mail"
    address: Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+$")]
    imap_url: Annotated[ImapUrl, AfterValidator(_without_login)]
    smtp_url: Annotated[SmtpUrl, AfterValidator(_without_login)]
    authserv_id: Annotated[str, StringConstraints(to_lower=True, min_length=1)]
    """The name under which the provider reports its DMARC check in `Authentication-Results`, or a parent domain."""
    name: Annotated[str, StringConstraints(pattern=r"^[^\r\n]*$")] = "superagent"
    folder: str = "INBOX"
    username: str = ""
    """The name to log in with. If it is empty, the address is used."""
    password_env: str = ""
    oauth: OAuth | None = None
    """If set, both servers are logged in to with an access token in place of the password."""

    @property
    def password_variable(self) -> str:
        return self.password_env or self.variable("PASSWORD")

    @property
    def client_secret_variable(self) -> str:
        return (self.oauth and self.oauth.client_secret_env) or self.variable("CLIENT_SECRET")

    @property
    def refresh_token_variable(self) -> str:
        return (self.oauth and self.oauth.refresh_token_env) or self.variable("REFRESH_TOKEN")
