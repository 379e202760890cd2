"""The mail Source hands over each new mail of one folder, and sends replies."""

import asyncio
from collections import Counter
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from superagent.config.sources.mail import MailSettings
from superagent.connectors.records import CheckResult, Incoming, Message
from superagent.connectors.sources.base import Accept, Cursor, Source, Undeliverable
from superagent.connectors.sources.mail import smtp
from superagent.connectors.sources.mail.compose import compose, reply_id
from superagent.connectors.sources.mail.imap import BEGINNING_BYTES, Fetched, Folder
from superagent.connectors.sources.mail.login import Login
from superagent.connectors.sources.mail.parse import MAX_MAIL_BYTES, parse, unreadable, why_dropped
from superagent.connectors.sources.mail.sender import DropKind
from superagent.util.clock import Clock
from superagent.util.credentials import describe
from superagent.util.errors import Problem

HISTORY_MAILS = 50

_CHECKED_MAILS = 10
_FETCH_ATTEMPTS = 3
_LONGEST_WAIT_SECONDS = 45
_DAY = 86_400


@dataclass
class _Position:
    folder: str
    validity: int
    uid: int
    newest: float
    """When the newest mail read so far arrived, by the server's clock. Reading resumes here if the UIDs change."""


class MailSource(Source):
    encloses_files = True

    finds_what_it_sent = False

    def __init__(self, settings: MailSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._folder_name = f"{settings.address}/{settings.folder}"
        self._login = Login(settings, clock)
        self._failed_fetches = Counter[tuple[int, int]]()
        """How often the server has failed to hand over a mail, by the folder's validity and the mail's UID."""

    def keep_secrets_in(self, folder: Path) -> None:
        self._login.folder = folder

    async def listen(self, cursor: Cursor | None, accept: Accept) -> None:
        position = _Position(**cursor) if cursor else None
        while True:
            async with Folder(self._settings, self._login) as folder:
                if position is None or position.folder != self._folder_name:
                    position = await self._begin(folder, accept)
                elif position.validity != folder.validity:
                    position = await self._resynchronise(folder, position.newest, accept)
                await self._follow(folder, position, accept)

    async def send(self, message: Message, uncertain: bool) -> str:
        # SMTP cannot say whether it took an earlier attempt, so the reply is sent again with the same Message-ID.
        if "to" not in message.address:
            raise Undeliverable("mail is sent only in reply to a person whose address the provider verified")
        await smtp.submit(
            self._settings, self._login, message.address["to"], compose(message, self._settings, self._clock.now())
        )
        return reply_id(message, self._settings)

    async def check(self) -> list[CheckResult]:
        results = []
        for attempt in (self._check_reading, self._check_sending):
            try:
                results += await attempt()
            except Exception as error:
                results.append(CheckResult(False, describe(error)))
        return results

    async def _follow(self, folder: Folder, position: _Position, accept: Accept) -> None:
        """Hands over each new mail and moves `position` past it, until the login must be renewed."""
        wait = 1
        while self._clock.now() < folder.renew_at:
            for uid in await folder.uids(after=position.uid):
                position.uid = uid
                wait = 1
                if mail := await self._fetch(folder, uid, accept, MAX_MAIL_BYTES):
                    position.newest = max(position.newest, mail.arrived.timestamp())
                    await accept([await self._trigger(mail)], asdict(position))
            await accept([])
            await (folder.idle(wait) if folder.can_idle else self._clock.sleep(wait))
            # IDLE can miss mail that lands just before it begins, which is likeliest in a burst.
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    async def _fetch(
        self, folder: Folder, uid: int, accept: Accept, max_bytes: int = BEGINNING_BYTES
    ) -> Fetched | None:
        """Fetches a mail. One that the server keeps failing on is recorded as dropped, so that it blocks no other."""
        identity = folder.validity, uid
        if self._failed_fetches[identity] >= _FETCH_ATTEMPTS:
            reason = f"the server failed {_FETCH_ATTEMPTS} times to hand over mail {uid}; ask its sender to resend it"
            await accept(
                [unreadable(repr(identity).encode(), self._settings.qualified(self._settings.address), reason)]
            )
            return None
        try:
            return await folder.fetch(uid, max_bytes)
        except Problem:
            self._failed_fetches[identity] += 1
            raise

    async def _begin(self, folder: Folder, accept: Accept) -> _Position:
        uids = await folder.uids()
        recent = uids[-HISTORY_MAILS:]
        history = [await self._trigger(mail) for uid in recent if (mail := await self._fetch(folder, uid, accept))]
        newest = max((trigger.time.timestamp() for trigger in history if trigger.time), default=0)
        position = _Position(self._folder_name, folder.validity, max(uids, default=0), newest)
        await accept([replace(trigger, history=True, attachments=()) for trigger in history], asdict(position))
        return position

    async def _resynchronise(self, folder: Folder, newest: float, accept: Accept) -> _Position:
        """Reads the latest mail again after the folder was rebuilt. Mail that is already stored keeps its key."""
        position = _Position(self._folder_name, folder.validity, max(await folder.uids(), default=0), newest)
        for uid in await folder.uids(since=datetime.fromtimestamp(max(newest - _DAY, 0), UTC).date()):
            if uid <= position.uid and (mail := await self._fetch(folder, uid, accept, MAX_MAIL_BYTES)):
                trigger = await self._parse(mail)
                # A copy to another server may date every arrival today, so the sender's date counts too.
                old = mail.arrived.timestamp() < newest or (trigger.time or mail.arrived).timestamp() < newest - _DAY
                position.newest = max(position.newest, mail.arrived.timestamp())
                await accept([replace(trigger, history=True) if old else replace(trigger, time=mail.arrived)])
        await accept([], asdict(position))
        return position

    async def _trigger(self, mail: Fetched) -> Incoming:
        return replace(await self._parse(mail), time=mail.arrived)

    async def _parse(self, mail: Fetched) -> Incoming:
        return await asyncio.to_thread(parse, mail.data, self._settings, whole=mail.whole)

    async def _check_reading(self) -> list[CheckResult]:
        async with Folder(self._settings, self._login) as folder:
            recent = [await folder.fetch(uid) for uid in (await folder.uids())[-_CHECKED_MAILS:]]
        drops = [why_dropped(mail.data, self._settings) for mail in recent if mail]
        results = [CheckResult(True, f"Logged in to {self._settings.imap_url} and opened {self._settings.folder}.")]
        unverified = [drop.reason for drop in drops if drop and drop.kind is DropKind.UNVERIFIED]
        if None in drops:
            results.append(CheckResult(True, f"{self._settings.authserv_id} reports DMARC passes on recent mail."))
        elif unverified:
            remedy = "Check authserv_id, and that the senders' domain publishes a DMARC record"
            results.append(CheckResult(False, f"No recent mail would count: {unverified[-1]}. {remedy}."))
        return results

    async def _check_sending(self) -> list[CheckResult]:
        await smtp.try_sender(self._settings, self._login)
        return [CheckResult(True, f"{self._settings.smtp_url} takes mail from {self._settings.address}.")]
