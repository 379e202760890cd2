import pytest

from superagent.connectors.records import Attachment
from superagent.connectors.sources.base import Undeliverable
from tests.connectors.forges.rig import FIX, on
from tests.support import picture

SHOT = Attachment("shot.png", "image/png", picture())


@on("gitea", "gitlab")
async def test_a_file_is_uploaded_for_a_pull_request_and_can_be_read_from_there(rig):
    rig.host.commit(rig.repo, "lead", "fix", FIX)
    pull = await rig.forge.publish(rig.publication())
    url = await rig.forge.upload(pull.thread, SHOT)
    if rig.host.name == "gitea":  # It lists every upload under the pull request, so a second one would show.
        assert await rig.forge.upload(pull.thread, SHOT) == url
        with pytest.raises(Undeliverable):
            await rig.forge.upload(pull.thread, Attachment("page.html", "text/plain", b"<p>"))
    await rig.forge.publish(rig.publication(body=f"![shot]({url})"))
    assert [file.data for file in (await rig.forge.opening(pull.thread)).attachments] == [SHOT.data]
