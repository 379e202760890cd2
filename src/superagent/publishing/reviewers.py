"""Chooses whom a pull request asks for a review: its requester, or else the owners of the code."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from superagent.config.sources import source_of
from superagent.domain.tasks import queries
from superagent.execution.paths import matches
from superagent.execution.repositories import Repository
from superagent.store.tables import Proposal, Task
from superagent.store.transaction import Reader

_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS", ".gitea/CODEOWNERS")
_SECTION = re.compile(r"\^?\[[^\]]+\](?:\[\d+\])?(?=\s|$)")
_WORD = re.compile(r"(?:\\.|\S)+")
_MOST_OWNERS = 3


def requester(tx: Reader, task: Task) -> list[str]:
    """Returns the requester's login on the forge. A public repository is not told who has asked elsewhere."""
    repo = tx.settings.repo(task.repo)
    room = repo and tx.settings.forge_room(repo)
    if not room or not task.requester or task.policy.began_unasked:
        return []
    if queries.works_in_public(tx, task) and task.room != room:
        return []
    person = tx.settings.person_named(task.requester)
    accounts = person.accounts if person else (task.requester,)
    return [account.partition(":")[2] for account in accounts if source_of(account) == source_of(room)][:1]


async def code_owners(repository: Repository, proposal: Proposal) -> list[str]:
    """Returns those who own most of the changed code, as the commit under the change says."""
    files = await repository.mirror.texts(proposal.proof.on, _FILES)
    changed = proposal.proof.files
    code = [path for path in changed if not matches(path, repository.settings.test_paths)]
    return owners_of(next(iter(files.values()), ""), code or changed)


def owners_of(codeowners: str, paths: Sequence[str]) -> list[str]:
    """Reads a CODEOWNERS file. The last line that matches a path counts, in each of GitLab's sections."""
    section = ""
    usual: list[str] = []
    found: dict[tuple[str, str], list[str]] = {}
    for line in codeowners.splitlines():
        line = re.sub(r"(?:^|\s)#.*", "", line).strip()
        if heading := _SECTION.match(line):
            section = heading[0].lower()
            usual = line[heading.end() :].split()
        elif line:
            pattern, *owners = _WORD.findall(line)
            found |= {(section, path): owners or usual for path in paths if _fits(pattern, path)}
    counts = Counter(owner[1:] for owners in found.values() for owner in owners if owner.startswith("@"))
    return [owner for owner, _ in counts.most_common(_MOST_OWNERS)]


def _fits(pattern: str, path: str) -> bool:
    with suppress(re.error):  # Gitea's patterns are regular expressions.
        if re.fullmatch(pattern.replace("\\\\", "\\"), path):
            return True
    pattern = pattern.replace("\\ ", " ")
    if pattern.endswith("/*") and "**" not in pattern and path.count("/") > pattern.lstrip("/").count("/"):
        return False  # Unlike in .gitignore, this takes no files of the folders inside.
    return matches(path, [pattern, pattern.replace("**/", "")])
