"""Posts a review on GitLab, where it is a batch of draft notes that are published together."""

from superagent.connectors.forges import markup, reviewing
from superagent.connectors.forges.base import LineComment, NewReview
from superagent.connectors.forges.gitlab import shapes
from superagent.connectors.forges.gitlab.api import GitLabApi, without_quick_actions
from superagent.connectors.forges.gitlab.parser import GitLabParser
from superagent.connectors.forges.parser import Json
from superagent.connectors.sources.base import Rejected, Undeliverable

_MAX_LINES_ABOVE = 100


def suggestion_tag(comment: LineComment) -> str:
    above = comment.line - reviewing.first_line(comment)
    code = comment.suggestion or ""
    return f"suggestion:-{above}+0" if above <= _MAX_LINES_ABOVE and without_quick_actions(code) == code else ""


class ReviewPosting:
    """Makes one attempt, which goes on from wherever an earlier one stopped."""

    def __init__(self, api: GitLabApi, parser: GitLabParser, path: str, review: NewReview) -> None:
        self._api = api
        self._parser = parser
        self._path = path
        self._review = review

    async def post(self, pull: Json, comments: list[reviewing.Placed], uncertain: bool) -> str:
        notes = await self._published() if uncertain else {}
        if self._review.key not in notes:
            await self._draft(pull, comments, set(notes), uncertain)
            await self._api.write("POST", f"{self._path}/draft_notes/bulk_publish")
            notes = await self._published()
        if not (summary := notes.get(self._review.key)):
            raise Undeliverable("GitLab did not publish the review's summary. Check that the agent may comment there.")
        # GitLab checks a draft's line only when it publishes it, and then drops a bad one without a word.
        missing = [comment for key, comment in reviewing.keyed(self._review).items() if key not in notes]
        if any(reviewing.heading(comment) not in summary["body"] for comment in missing):
            body = reviewing.summary(self._review, notes)
            await self._api.write("PUT", f"{self._path}/notes/{summary['id']}", body=body)
        return f"{pull['html_url']}#note_{summary['id']}"

    async def _draft(self, pull: Json, comments: list[reviewing.Placed], written: set[str], uncertain: bool) -> None:
        drafts = f"{self._path}/draft_notes"
        if uncertain:
            written |= {markup.marker_in(draft["note"]) or "" for draft in await self._api.all(drafts)}
        for each in comments:
            if each.key not in written:
                try:
                    await self._api.write("POST", drafts, note=each.body, position=_position(pull, each))
                    written.add(each.key)
                except Rejected as error:
                    if error.code not in (400, 422):
                        raise
        if self._review.key not in written:
            await self._api.write("POST", drafts, note=reviewing.summary(self._review, written))

    async def _published(self) -> dict[str, Json]:
        """Returns the agent's notes by the keys in their markers."""
        notes = filter(self._parser.is_own, shapes.notes(await self._api.all(f"{self._path}/discussions")))
        return {key: note for note in notes if (key := markup.marker_in(note["body"]))}


def _position(pull: Json, placed: reviewing.Placed) -> Json:
    line = placed.comment.line
    position = {name: pull["diff_refs"][name] for name in ("base_sha", "start_sha", "head_sha")}
    position |= {"position_type": "text", "old_path": placed.diff.old_path, "new_path": placed.comment.path}
    # An unchanged line is found only by both of its numbers.
    old = placed.diff.lines[line]
    return position | {"new_line": line} | ({"old_line": old} if old else {})
