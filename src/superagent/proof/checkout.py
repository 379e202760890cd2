"""Runs tests in clean checkouts that the Worker has never touched, each with a part of its change applied."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from superagent.execution import building
from superagent.execution.dispatch import Output
from superagent.execution.git import Change
from superagent.execution.workspace import PROOF, Workspace
from superagent.machine.protocol import Ending
from superagent.proof import results
from superagent.proof.results import Results
from superagent.util.errors import Refused
from superagent.util.text import clip_output, fenced

_KEPT_CHARS = 5000
# pytest writes a report wherever it is called from, unless its command names a file of its own. And a test file that
# cannot be loaded does not keep it from running the others.
_FOR_PYTEST = '"--junitxml=$AREA/pytest$PWD.xml" --continue-on-collection-errors'
_BEGIN = f"""touch "$AREA/tests-began"; export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS-}}"' {_FOR_PYTEST}'; """


class CannotBuild(Refused):
    pass


class ServiceFailed(Refused):
    pass


@dataclass(frozen=True)
class Run:
    output: Output
    results: Results | None

    @property
    def ok(self) -> bool:
        return self.output.ok

    @property
    def kept(self) -> str:
        """The output as a Proposal keeps it."""
        return f"{clip_output(results.plain(self.output.text).strip(), _KEPT_CHARS)}\n[{self.output.status}]".lstrip()

    def explain(self, fault: str) -> str:
        return f"{fault.rstrip('.')}.\n{fenced(self.kept)}"


class ProofCheckout:
    def __init__(self, workspace: Workspace, base: str, before: str, commit: str, changes: Sequence[Change]) -> None:
        """`setup` runs on `base`, and `changes` lead from `before` to `commit`. The Machine must have all three."""
        self.workspace = workspace
        self.base = base
        self.before = before
        self.commit = commit
        self.changes = changes
        self._applied: Sequence[Change] | None = None
        self._rebuilds = True
        self._steps = 0

    async def arrange(self, applied: Sequence[Change]) -> None:
        """Makes a clean checkout of `before` with some of the changes, built from them, and starts its services."""
        workspace = self.workspace
        step = self._step()
        await workspace.execution.machine.close(workspace.execution.job.key)
        build = await building.check_out(workspace, step, PROOF, self.base)
        if self.before != self.base:
            await workspace.move(f"{step}-before", PROOF, self.before, force=True)
        submodules = workspace.submodule_lines(self.commit if any(one.is_submodule for one in applied) else self.before)
        names = "".join(f"{change.path}\0" for change in applied)
        area = workspace.area(PROOF)
        await workspace.run_script(
            f"{step}-apply", area, "contents", "apply", stdin=names, SOURCE=self.commit, SUBMODULES=submodules
        )
        if build.inputs and self._rebuilds and not await self._rebuild(step, build, applied):
            self._rebuilds = False
            await self.arrange(applied)
        elif workspace.repo.services and (notice := (await self._shell("true")).text):
            raise ServiceFailed(f"the tests could not be run.\n{fenced(notice)}")
        self._applied = applied

    async def run(self, command: str) -> Run:
        """Runs tests in the checkout as it is."""
        output = await self._shell(_BEGIN + command)
        step = self._step()
        await self.workspace.run_script(step, self.workspace.area(PROOF), "junit")
        reports = await self.workspace.execution.whole_output(f"{self.workspace.execution.job.key}/{step}")
        return Run(output, results.read(reports, output.text) if output.ending is Ending.EXITED else None)

    async def run_with(self, applied: Sequence[Change], command: str) -> Run:
        await self.arrange(applied)
        return await self.run(command)

    async def append(self, path: str, text: str) -> None:
        self._applied = None
        await self._shell(f"cat >> {shlex.quote(f'./{path}')}", text)

    async def leave_whole_change(self) -> None:
        """Leaves a checkout of the whole change behind, in which the Reviewer can read and try it."""
        if self._applied != self.changes:
            await self.arrange(self.changes)

    async def _rebuild(self, step: str, build: building.Build, applied: Sequence[Change]) -> bool:
        """Returns False if `setup` could not run again, and the base's build will do."""
        workspace = self.workspace
        unbuilt = [*await workspace.repository.mirror.changes(self.base, self.before), *applied]
        try:
            await building.rebuild(workspace, step, PROOF, build, unbuilt)
        except building.SetupFailed as failure:
            if building.only_metadata_is_stale(workspace, build, unbuilt):
                return False
            hint = "" if workspace.repo.allow_hosts else " It has no network, as the repository has no allow_hosts."
            raise CannotBuild(
                f"the change touches what `setup` reads, so that was run again.{hint} {failure}"
            ) from None
        return True

    async def _shell(self, command: str, stdin: str = "") -> Output:
        output = await self.workspace.shell(self._step(), command, which=PROOF, stdin=stdin, with_services=True)
        if output.ending is Ending.INTERRUPTED:
            raise Refused("it was interrupted by a restart of its Machine. Propose again.")
        return output

    def _step(self) -> str:
        """Names the next command. A Job that is resumed takes the same course, and so gives the same names."""
        self._steps += 1
        return f"trial{self._steps}"
