"""Sends mail by SMTP, and tells a failure that is certain from one after which the mail may have arrived."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from aiosmtplib import SMTP, SMTPAuthenticationError, SMTPException, SMTPRecipientsRefused, SMTPResponseException

from superagent import network
from superagent.config.sources.mail import MailSettings
from superagent.connectors.sources.base import Rejected, RetryLater, Unavailable
from superagent.connectors.sources.mail.endpoint import TIMEOUT_SECONDS, Endpoint, Security
from superagent.connectors.sources.mail.login import Login
from superagent.util.credentials import describe
from superagent.util.errors import Problem

_RETRY_SECONDS = 60


async def submit(settings: MailSettings, login: Login, recipient: str, data: bytes) -> None:
    try:
        async with _session(settings, login) as client:
            await client.sendmail(settings.address, [recipient], data)
    except Problem as problem:
        raise RetryLater(_RETRY_SECONDS, describe(problem)) from None
    except SMTPRecipientsRefused as error:
        raise _refusal(error.recipients[0], f"Check the address {recipient}") from None
    except SMTPResponseException as error:
        raise _refusal(error, f"Check that the account may send as {settings.address}") from None
    except (OSError, SMTPException) as error:
        cause = network.explain(error, "the SMTP server", setting="smtp_url")
        raise Unavailable(f"{settings.smtp_url} did not confirm the mail, so it will be sent again. {cause}") from None


async def try_sender(settings: MailSettings, login: Login) -> None:
    """Logs in and names the agent as the sender of a mail, but sends none."""
    try:
        async with _session(settings, login) as client:
            await client.mail(settings.address)
            await client.rset()
    except (OSError, SMTPException) as error:
        cause = f"{settings.smtp_url} takes no mail from {settings.address} ({describe(error)})"
        raise Problem(f"{cause}. Check that the account may send as that address.") from None


@contextlib.asynccontextmanager
async def _session(settings: MailSettings, login: Login) -> AsyncIterator[SMTP]:
    server = Endpoint.of(settings.smtp_url)
    credential = await login.credential()
    with contextlib.ExitStack() as closing:
        with server.reaching(SMTPException):
            client = SMTP(
                hostname=server.host,
                tls_context=network.tls("mail"),
                sock=await asyncio.to_thread(server.connect),
                use_tls=server.security is Security.TLS,
                start_tls=server.security is Security.STARTTLS,
                local_hostname=settings.address.rpartition("@")[2],
                timeout=TIMEOUT_SECONDS,
            )
            closing.callback(client.close)
            await client.connect()
            await client.ehlo()
        try:
            if client.supports_extension("auth"):  # A relay may admit clients by IP address and offer no login.
                authenticate = client.auth_xoauth2 if credential.is_token else client.login
                await authenticate(credential.username, credential.secret)
        except (OSError, SMTPException) as error:
            answer = error.message if isinstance(error, SMTPAuthenticationError) else describe(error)
            raise login.refused(settings.smtp_url, answer) from None
        yield client
        with contextlib.suppress(OSError, SMTPException):  # The server has the mail, so a failed QUIT is harmless.
            await client.quit()


def _refusal(answer: SMTPResponseException, remedy: str) -> Exception:
    reason = f"The mail server answered {answer.code} {answer.message}"
    if answer.code >= 500:
        return Rejected(answer.code, f"{reason}. {remedy}.")
    return RetryLater(_RETRY_SECONDS, f"{reason}. It will be asked again.")
