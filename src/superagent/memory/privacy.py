"""Checks text for quotations where it must go to a wider audience: to a repository or its forge.

Nothing from a private room may be quoted there, and in a public repository nothing that only the team can read.
"""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby

from superagent.connectors import records
from superagent.domain import audience
from superagent.domain.tasks import attachments, queries
from superagent.memory import second_hand, showing
from superagent.store.tables import Attachment, Note, Task, Trigger
from superagent.store.transaction import Condition, Reader
from superagent.util.errors import Refused
from superagent.util.text import HAN, KANA

_Phrase = tuple[str, ...]
_QUOTE_WORDS = 7
_NOTES = 1000
_MESSAGES = 500
# A word reaches from its first letter or digit to its last, so `a.b(c)` is one word, without its closing bracket.
_WORD = re.compile(rf"[{HAN}{KANA}]|[^\W{HAN}{KANA}](?:[^\s{HAN}{KANA}]{{0,200}}[^\W{HAN}{KANA}])?")
_UNSPACED = re.compile(f"[{HAN}{KANA}]")


def check(tx: Reader, task: Task, prose: str, code: str = "", room: str = "") -> None:
    """Refuses text that quotes the conversations or notes behind a Task, and prose that names their people.

    `room` is where on a forge the text goes, if that may be another place than the Task's repository.
    """
    room = room or queries.forge_room_of(tx, task)
    readers = audience.within_the_team(tx, task)
    asked = queries.requests(tx, task)
    around = [other for trigger in asked for other in showing.conversation_around(tx, trigger)]
    heard = [trigger for trigger in queries.heard(tx, task) if readers.may_read(trigger)]
    private_notes = _notes(tx, readers.filter(Note), Note.circle != "")
    if audience.is_public(tx, room):
        check_public(tx, room, asked + around, prose, code, _texts(tx, room, heard) + private_notes)
        # One of the team's notes may dictate code, such as a licence header.
        _refuse_quotes(_notes(tx, audience.TEAM.filter(Note), Note.room != room), prose)
    else:
        private = _texts(tx, room, [trigger for trigger in heard + around if trigger.circle]) + private_notes
        _refuse_quotes(private, prose)
        # A request may dictate a string or a test's input, and that is meant for the team's own code.
        _refuse_quotes(private, code, allowed=_texts(tx, room, asked))
    _check_second_hand(tx, task, room, heard + around, prose, code)


def _check_second_hand(tx: Reader, task: Task, room: str, read: list[Trigger], prose: str, code: str) -> None:
    """Refuses quotations of what others have written from private conversations, since they may have copied those.

    Words that the Task has also `read` at first hand have been judged by where they were said.
    """
    is_public = cache(partial(audience.is_public, tx))

    def is_secret(place: audience.InRoom) -> bool:
        return not is_public(place.room) if is_public(room) else bool(place.circle) and place.room != room

    about = queries.checkout_of(task).about
    first_hand = [trigger.text for trigger in read if not trigger.own] + ([about.text] if about else [])
    if is_secret(task):
        earlier = (audience.within_the_team(tx, task).filter(Trigger), Trigger.created <= task.created)
        lately = [said for said in tx.find(Trigger, *earlier, newest=True, limit=_MESSAGES) if is_secret(said)]
        copied = _copied(f"{task.title}\n{task.brief}", _texts(tx, room, lately))
        _refuse_quotes(copied, f"{prose}\n{code}", allowed=first_hand)
    # Another Worker's words may hold the repository's own code, so they are looked for only in prose.
    retold = [retelling.text for retelling in second_hand.of_task(tx, task) if is_secret(retelling)]
    retold += [said.text for said in read if said.own and said.task_id != task.id and is_secret(said)]
    _refuse_quotes(retold, prose, allowed=[*first_hand, task.title])


def _copied(brief: str, messages: Sequence[str]) -> list[str]:
    """Returns what a brief has taken from messages. The Router's own words are as free to use as the Worker's."""
    return [" ".join(phrase) for phrase in _shared(_phrases(brief), messages)]


def check_files(tx: Reader, task: Task, files: Sequence[records.Attachment], room: str = "") -> None:
    """Refuses files whose names or text `check` refuses, and copies of what people have attached where it applies."""
    if not files:
        return
    room = room or queries.forge_room_of(tx, task)
    is_public = audience.is_public(tx, room)
    given = _closed(tx, room, tx.find(Trigger, id=tuple(attachments.triggers_of(tx, task))))
    private = tuple(trigger.id for trigger in given if trigger.circle or is_public)
    for file in files:
        if tx.first(Attachment, Attachment.data == file.data, trigger_id=private):
            raise Refused(f"{file.name} comes from a conversation that is not public. Show a file of your own.")
    texts = [file.data.decode(errors="replace") for file in files if file.media_type.startswith("text/")]
    try:
        check(tx, task, "\n".join([*(file.name for file in files), *texts]), room=room)
    except Refused as refusal:
        raise Refused(f"in `files`, {refusal}") from None


def check_public(
    tx: Reader, room: str, heard: list[Trigger], prose: str, code: str = "", secrets: Sequence[str] = ()
) -> None:
    """Refuses text for a room that quotes these Triggers or the `secrets`, and prose that names their senders."""
    _refuse_quotes([*_texts(tx, room, heard), *secrets], f"{prose}\n{code}")
    names = (name for trigger in _closed(tx, room, heard) for name in _names(trigger))
    if name := next((name for name in names if _mentions(prose, name)), None):
        raise _refusal(f"names {name}, from a conversation that is not public")


def _refuse_quotes(secrets: Sequence[str], text: str, allowed: Sequence[str] = ()) -> None:
    quotes = _shared(_phrases(text), secrets) if secrets else set()
    if quotes := quotes - _shared(quotes, allowed):
        raise _refusal(f"quotes a conversation that is not public (“{' '.join(min(quotes))}”)")


def _shared(phrases: set[_Phrase], texts: Sequence[str]) -> set[_Phrase]:
    """Returns those of the phrases that stand in any of the texts."""
    words = {word for phrase in phrases for word in phrase}
    return {phrase for text in set(texts) for phrase in phrases & _phrases(text, only=words)}


def _notes(tx: Reader, *where: Condition) -> list[str]:
    return [note.text for note in tx.find(Note, *where, newest=True, limit=_NOTES)]


def _texts(tx: Reader, room: str, triggers: list[Trigger]) -> list[str]:
    closed = _closed(tx, room, triggers)
    return [text for trigger in closed for text in (trigger.text, *(quote.text for quote in trigger.quotes))]


def _closed(tx: Reader, room: str, triggers: list[Trigger]) -> list[Trigger]:
    """Returns what others have said neither in this room nor in public."""
    elsewhere = {trigger.room for trigger in triggers} - {room}
    closed_rooms = {other for other in elsewhere if not audience.is_public(tx, other)}
    return [trigger for trigger in triggers if trigger.room in closed_rooms and not trigger.own]


def _refusal(fault: str) -> Refused:
    return Refused(f"your text is for the repository, and it {fault}. Describe the fault in your own words.")


def _phrases(text: str, only: set[str] | None = None) -> set[_Phrase]:
    """Returns every run of words that is long enough to be a quotation. A CJK character counts as half a word."""
    found: set[_Phrase] = set()
    for wanted, run in groupby(_WORD.findall(text.casefold()), lambda word: only is None or word in only):
        words = tuple(run) if wanted else ()
        lengths = (_QUOTE_WORDS * (2 if _UNSPACED.match(word) else 1) for word in words)
        found |= {words[at : at + length] for at, length in enumerate(lengths) if at + length <= len(words)}
    return found


def _names(trigger: Trigger) -> list[str]:
    names = (trigger.person or "", trigger.sender_name, trigger.sender.partition(":")[2])
    return [] if trigger.bot else [name for name in names if len(name.encode()) >= 3]


def _mentions(text: str, name: str) -> bool:
    edge = rf"[^\W{HAN}{KANA}]"
    return bool(re.search(rf"(?<!{edge}){re.escape(name)}(?!{edge})", text, re.IGNORECASE))
