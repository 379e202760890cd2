"""Completes a parsed chat message into a Trigger: downloads its files, and adds what it quotes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from superagent.connectors.records import MAX_ATTACHMENTS, Attachment, Incoming, Quote
from superagent.connectors.sources.attachments import Fetch, File, LeftOut, attach
from superagent.connectors.sources.markup import well_formed


@dataclass(frozen=True)
class Quoted:
    """Holds a Quote and the files of the message that it comes from."""

    quote: Quote
    files: tuple[File, ...] = ()


def passed_on(texts: Iterable[str], author: str = "") -> tuple[Quoted, ...]:
    """Wraps words that the sender forwarded or marked as a quotation."""
    return tuple(Quoted(Quote(author=author, text=text, forwarded=True)) for text in texts)


@dataclass(frozen=True)
class Parsed:
    """Holds a Trigger, its quotes, and the files that are still to be downloaded for them."""

    trigger: Incoming
    files: tuple[File, ...] = ()
    quoted: tuple[Quoted, ...] = ()

    @property
    def words(self) -> str:
        """Returns the message's text and that of its quotes, for telling whether an edit changed anything."""
        return "\n".join([self.trigger.text, *(each.quote.text for each in self.quoted if each.quote.forwarded)])

    def as_history(self, history: bool) -> "Parsed":
        return replace(self, trigger=replace(self.trigger, history=history))

    def forwarded_from(self, author: str) -> "Parsed":
        """Turns the whole message into a quote of its original author, which leaves the sender no words."""
        return Parsed(replace(self.trigger, text=""), quoted=self._as_quotes(author, forwarded=True))

    def replying_to(self, parent: "Parsed | None") -> "Parsed":
        """Adds the message that this one replies to, and whatever that message forwards."""
        quotes = parent._as_quotes(parent.trigger.sender_name, forwarded=False) if parent else ()
        return replace(self, quoted=quotes + self.quoted)

    def as_edit(self, version: str, time: datetime) -> "Parsed":
        """Returns the Trigger that corrects this message. The files are not downloaded again."""
        edit = replace(self.trigger, key=f"{self.trigger.key}:{version}", edits=self.trigger.key, time=time)
        return Parsed(edit, quoted=tuple(Quoted(each.quote) for each in self.quoted))

    def without_files(self, reason: str) -> Incoming:
        groups = [self.files, *(each.files for each in self.quoted)]
        return self._finish([], [[left_out(file, reason) for file in files] for files in groups])

    async def with_files(self, fetch: Fetch) -> Incoming:
        if self.trigger.history:
            return self.without_files("sent before the agent started")
        attachments: list[Attachment] = []

        async def take(file: File, note: str = "") -> str:
            try:
                if len(attachments) == MAX_ATTACHMENTS:
                    raise LeftOut(f"more than {MAX_ATTACHMENTS} files")
                attachments.append(await attach(file, fetch))
            except LeftOut as reason:
                return left_out(file, str(reason))
            return note

        notes = [[await take(file) for file in self.files]]
        for each in self.quoted:
            if each.quote.forwarded or self.trigger.addressed:
                notes.append([await take(file, f"[Attached: {file.name}]") for file in each.files])
            else:  # Otherwise every reply in a thread would download the same files again.
                notes.append([left_out(file, "on an earlier message") for file in each.files])
        return self._finish(attachments, notes)

    def _as_quotes(self, author: str, forwarded: bool) -> tuple[Quoted, ...]:
        own = Quoted(Quote(author=author, text=self.trigger.text), self.files)
        return tuple(replace(each, quote=replace(each.quote, forwarded=forwarded)) for each in (own, *self.quoted))

    def _finish(self, attachments: list[Attachment], notes: list[list[str]]) -> Incoming:
        """Builds the Trigger. `notes` has the lines to add about files: first the message's own, then each quote's."""
        quotes = [
            replace(each.quote, text=_joined(each.quote.text, lines))
            for each, lines in zip(self.quoted, notes[1:], strict=True)
        ]
        return replace(
            self.trigger,
            text=_joined(self.trigger.text, notes[0]),
            sender_name=well_formed(self.trigger.sender_name),
            quotes=cleaned(quotes),
            attachments=tuple(attachments),
        )


def deletion(room: str, key: str, time: datetime | None) -> Parsed:
    """Returns the notice that a message has been deleted."""
    return Parsed(Incoming(key=f"{key}:deleted", deletes=key, room=room, thread=key, sender="", text="", time=time))


def departure(room: str, accounts: Iterable[str], time: datetime | None) -> Parsed:
    """Returns the notice that people have left a room, or were removed from it."""
    leavers = tuple(accounts)
    key = f"{room}:left:{','.join(leavers)}:{time}"
    return Parsed(Incoming(key=key, leavers=leavers, room=room, thread=key, sender="", text="", time=time))


def cleaned(quotes: Sequence[Quote]) -> tuple[Quote, ...]:
    """Drops empty quotes, and makes the rest well-formed text."""
    return tuple(
        replace(quote, author=well_formed(quote.author), text=well_formed(quote.text)) for quote in quotes if quote.text
    )


def _joined(text: str, notes: list[str]) -> str:
    return well_formed("\n".join([text, *filter(None, notes)]).strip())


def left_out(file: File, reason: str) -> str:
    """Returns the line that stands in a message for a file that is not attached."""
    return f"[Left out: {file.name} ({reason})]"
