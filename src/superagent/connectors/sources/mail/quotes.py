"""Separates what a person wrote from the mail that they quoted or forwarded in the same text."""

import re
from itertools import groupby

from superagent.connectors.records import Quote

_LONGEST_MARKER = 400
_LONGEST_SIGNATURE = 10
_HEADER_LINES = 8

_WROTE = re.compile(
    r"\b(wrote|writes|schrieb|écrit|escribió|escreveu|scritto|schreef|skrev|пишет)\b|писал|[写寫]道|書き"
)
_DATE = re.compile(r"\b(19|20)\d\d(?!\d)|\d:\d\d")
_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+")
_NAME = re.compile(r"[,，] ?([^,，\d]+?) ?(?:wrote|[写寫]道)|(?:schrieb|schreef|skrev) ([^:]+):")
_FORWARDED = (
    "forwarded (message|mail)|weitergeleiteten? nachricht|message (transféré|transmis|réexpédié)|mensaje reenviado"
    "|mensagem (re)?encaminhada|messaggio inoltrato|doorgestuurd bericht|пере(сылаемое|направленное) сообщение"
    "|переадресованного сообщения|转发的?邮件|轉寄的?郵件|転送されたメッセージ|メッセージを転送"
)
_ORIGINAL = (
    "original message|ursprüngliche nachricht|message d'origine|mensaje original|исходное сообщение|原始邮件"
    "|元のメッセージ"
)
_FORWARD_TITLE = re.compile(rf"-{{2,}} ?({_FORWARDED}) ?-{{2,}}|(\w+ ){{0,2}}({_FORWARDED}) ?[:：]$", re.IGNORECASE)
_ORIGINAL_TITLE = re.compile(rf"-{{2,}} ?({_ORIGINAL}) ?-{{2,}}$", re.IGNORECASE)
_FROM, _SENT, _SUBJECT = (
    re.compile(rf"^[> *]*(?:-{{3,}}[^-\n]+-{{3,}} )?(?:{names})\s?\**[:：][* \t]*(.*)", re.IGNORECASE | re.MULTILINE)
    for names in (
        "from|von|de|de la|da|van|fra|från|od|nadawca|šalje|feladó|lähettäjä|saatja|kimden|от|отправитель|від|від кого"
        "|发件人|寄件者|差出人|送信元|보낸 ?사람",
        "sent|date|gesendet|datum|envoyé|enviado(?: el)?|inviato|verzonden|отправлено|дата|发送时间|日期|送信日時",
        "subject|betreff|objet|asunto|assunto|oggetto|onderwerp|тема|主题|主旨|件名",
    )
)
_FIELD = re.compile(r"[ *]*[^\W\d][\w ]{0,25}\**[:：]")
_SIGNATURE = re.compile(r"-- +")
_RULE = re.compile(r"[-_]{3,}(.*-{3,})?|")
_NOT_A_QUOTE = re.compile(r">>>|> {3,}\S|>From ")
"""Python's prompt, the line that pytest marks, and a line that a mailbox file escaped."""


def split(text: str, forwarded: bool) -> tuple[str, list[Quote]]:
    """Returns the sender's own text without its signature, and the quotes. `forwarded` says that the mail is a forward.

    Where the sender answers between quotes, "[Quote 1]" and so on stand in their places.
    """
    lines = text.split("\n")
    prose = _outside_code(lines)
    end = _unmarked_history(prose, forwarded)
    spans = _marked_quotes(prose[:end])
    quoted = {at for start, stop in spans for at in range(start, stop)}
    own = [at for at in range(end) if at not in quoted]
    written = [at for at in own if lines[at].strip()]
    signature = next((at for at in written[-_LONGEST_SIGNATURE:] if _SIGNATURE.fullmatch(prose[at])), end)
    last = max((at for at in written if at < signature), default=-1)

    kept = {at: lines[at] for at in own if at <= last}
    answered = [start for start, _ in spans if start < last]
    if len(answered) > 1 or (answered and written[0] < answered[0]):
        kept |= {start: f"[Quote {number}]" for number, start in enumerate(answered, 1)}

    quotes: list[Quote] = []
    for start, stop in spans:
        author = quotes[-1].author if quotes else ""
        quotes.append(_quote([re.sub("^> ?", "", line) for line in lines[start:stop]], forwarded, author))
    if end < len(lines):
        quotes.append(_quote(lines[end:], forwarded, ""))
    return "\n".join(kept[at] for at in sorted(kept)).strip("\n").rstrip(), quotes


def _quote(lines: list[str], forwarded: bool, previous_author: str) -> Quote:
    head = [line.strip()[:_LONGEST_MARKER] for line in lines if line.strip()][:_HEADER_LINES]
    author = _author(head)
    return Quote(
        author=previous_author if author is None else author,
        text="\n".join(lines).strip("\n").rstrip(),
        forwarded=forwarded or any(map(_FORWARD_TITLE.match, head[:2])),
    )


def _author(head: list[str]) -> str | None:
    """Returns the author that the first lines of a quote name, or None if they do not introduce a new quote."""
    for opening in (" ".join(head[:1]), " ".join(head[:2])):
        if _signs_of_attribution(opening) >= 2:
            address = _ADDRESS.search(opening)
            name = _NAME.search(opening)
            if address:
                return address[0]
            return (name[1] or name[2]) if name else ""
    if sender := _FROM.search("\n".join(head)):
        # Yahoo writes all the headers on one line.
        return re.sub(r"(?<=>).*", "", sender[1]).strip()
    return None


def _outside_code(lines: list[str]) -> list[str]:
    """Returns the lines with code blocks masked, so that nothing in them is taken for a client's marker."""
    masked = [line[:_LONGEST_MARKER] for line in lines]
    fences = [at for at, line in enumerate(lines) if line.startswith("```") and line.count("```") == 1]
    for start, end in zip(fences[::2], fences[1::2], strict=False):
        masked[start:end] = ["```"] * (end - start)
    return masked


def _unmarked_history(lines: list[str], forwarded: bool) -> int:
    """Returns where earlier mail begins whose lines have no `>`. Nothing marks its end, so it is all the rest."""
    for at, line in enumerate(lines):
        if line.startswith(">"):
            continue
        titled = _FORWARD_TITLE.match(line.strip()) or _ORIGINAL_TITLE.match(line.strip())
        if titled or (_signs_of_attribution(line) >= 3 - forwarded and not _quote_follows(lines, at)):
            return _above_rules(lines, at)
        if _FROM.match(line) and _has_headers(lines, start := _first_header(lines, at)):
            return _above_rules(lines, start)
    return len(lines)


def _first_header(lines: list[str], sender: int) -> int:
    """Returns where the headers around a From line begin. GMX and Thunderbird put some above it."""
    start = sender
    while start and sender - start < _HEADER_LINES and (_FIELD.match(lines[start - 1]) or not lines[start - 1].strip()):
        start -= 1
    titled = start > 0 and lines[start - 1].startswith("---") and lines[start].strip()
    known = (at for at in range(start, sender) if _SENT.match(lines[at]) or _SUBJECT.match(lines[at]))
    return start if titled else next(known, sender)


def _quote_follows(lines: list[str], at: int) -> bool:
    return next((line for line in lines[at + 1 : at + _HEADER_LINES] if line.strip()), ">").startswith(">")


def _above_rules(lines: list[str], at: int) -> int:
    while at and _RULE.fullmatch(lines[at - 1].strip()):
        at -= 1
    return at


def _has_headers(lines: list[str], at: int) -> bool:
    """Tells whether the headers of a mail begin at this line."""
    block = lines[at : at + _HEADER_LINES]
    text = "\n".join(block)
    sender = _FROM.search(text)
    if not sender:
        return False
    if _SENT.search(text) and _SUBJECT.search(text):
        return True
    # In other languages, an address and a date among several labelled lines must do.
    labelled = sum(bool(_FIELD.match(line)) for line in block) >= 3 or sender[0].lstrip().startswith("---")
    return labelled and bool(_ADDRESS.search(sender[1]) and _DATE.search(text))


def _marked_quotes(lines: list[str]) -> list[tuple[int, int]]:
    """Returns the start and end of each quote whose lines begin with `>`, with the line that introduces it."""
    spans: list[tuple[int, int]] = []
    end = 0
    for marked, run in groupby(lines, lambda line: line.startswith(">")):
        start = end
        end = end + len(list(run))
        if not marked:
            continue
        floor = spans[-1][1] if spans else 0
        opening = _attribution(lines, start, floor)
        prompt = all(map(_NOT_A_QUOTE.match, lines[start:end]))
        if prompt and (opening is None or lines[start].startswith(">>>")):
            continue
        if spans and not any(line.strip() for line in lines[floor:start]):
            spans[-1] = spans[-1][0], end
        elif opening is not None:
            spans.append((opening, end))
        # Directly under a sentence of the sender's, a first `>` is more likely a program's output.
        elif spans or not start or not lines[start - 1].strip() or _WROTE.search(lines[start - 1]):
            spans.append((start, end))
    return spans


def _attribution(lines: list[str], quote: int, floor: int) -> int | None:
    """Returns the index of the line that introduces a quote, such as "On Monday, Ada wrote:", or None."""
    # Apple Mail puts that line inside the quote, and Hotmail puts headers there.
    if _signs_of_attribution(lines[quote]) >= 2 or _has_headers(lines, quote):
        return quote
    above = next((at for at in reversed(range(floor, quote)) if lines[at].strip()), None)
    if above is None:
        return None
    wrapped = above > floor and _DATE.search(lines[above - 1]) and not _DATE.search(lines[above])
    start = above - 1 if wrapped else above
    return start if _signs_of_attribution(" ".join(lines[start : above + 1])) >= 2 else None


def _signs_of_attribution(line: str) -> int:
    """Counts which of "wrote", a date and an address a line has, if it ends in a colon."""
    if not line.rstrip().endswith((":", "：")):
        return 0
    return sum(map(bool, (_WROTE.search(line), _DATE.search(line), "@" in line)))
