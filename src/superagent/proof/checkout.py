"""Runs tests in clean checkouts that a change's author has never touched, each with a variant of the change."""

import asyncio
import base64
import hashlib
import json
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from pydantic import TypeAdapter, ValidationError

from superagent.execution import building
from superagent.execution.procedure import Output
from superagent.execution.site import PROOF, Site, script
from superagent.machine.protocol import Ending
from superagent.proof import runs
from superagent.proof.commands import Invocation
from superagent.proof.patch import BASE, Variant
from superagent.proof.runs import Run
from superagent.util.errors import Refused
from superagent.util.text import encodable_json, fenced

_RUN = TypeAdapter(Run)
_RECIPE = {"url", "setup", "folders", "services", "env", "setup_env", "mounts", "network", "allow_hosts", "image"}


class CannotBuild(Refused):
    pass


class ServiceFailed(Refused):
    pass


class ProofCheckout:
    def __init__(
        self,
        site: Site,
        base: str,
        before: str,
        commit: str,
        say: Callable[[str], None] = lambda text: None,
        name: str = "proof",
    ) -> None:
        """`setup` runs on `base`, and the change leads from `before` to `commit`. `say` is told of the progress.

        The ids of its commands begin with `name`, which tells apart the checkouts of one Job.
        """
        self.site = site
        self.base = base
        self.before = before
        self.commit = commit
        self.say = say
        self._name = name
        self._variant: Variant | None = None
        self._rebuilds = True
        self._steps = 0
        self._has_files = False
        self._on_the_base: dict[Invocation, Run] = {}
        self._results_area = f"cache/results-{site.repository.key}-{before}"

    async def send(self) -> None:
        """Brings the commits to the Machine."""
        self.site.shown_to_scripts["RESULTS"] = self._results_area
        commits = dict.fromkeys([self.base, self.before, self.commit])
        await self.site.send(f"{self._name}-send", commits, reviewed=self.base)
        contents = self.site.contents
        if lost := set(contents[self.commit].missing) - set(contents[self.before].missing):
            raise Refused(f"the change cannot be checked out whole. {min(lost)}")

    async def arrange(self, variant: Variant = BASE) -> None:
        """Makes a clean checkout of a variant, builds it and starts its services."""
        site = self.site
        step = self._step()
        self._variant = None
        await site.execution.machine.close(site.execution.key)
        build = await building.check_out(site, step, PROOF, self.base)
        if self.before != self.base:
            await site.move(f"{step}-before", PROOF, self.before, force=True)
        await self._apply(step, variant)
        if build.inputs and self._rebuilds and not await self._rebuild(step, build, variant):
            self._rebuilds = False
            await self.arrange(variant)
        elif site.repo.services and (notice := (await self._shell("true")).text):
            raise ServiceFailed(f"the tests could not be run.\n{fenced(notice)}")
        self._variant = variant

    async def hold(self, variant: Variant) -> None:
        """Makes sure that the checkout has a variant, on which tests may have run already."""
        if variant != self._variant:
            await self.arrange(variant)

    async def run(self, command: Invocation, seconds: float | None = None) -> Run:
        """Runs tests in the checkout as it is, for at most `seconds` or else the repository's time limit."""
        parts: list[runs.Part] = []
        for folder, text in command.parts:
            if not parts or parts[-1].output.ending is Ending.EXITED:
                parts.append(await self._run_part(folder, text, seconds, is_first=not parts))
        return await asyncio.to_thread(runs.read, parts)

    async def run_afresh(self, command: Invocation, variant: Variant, seconds: float | None = None) -> Run:
        await self.arrange(variant)
        return await self.run(command, seconds)

    async def run_on_the_base(self, command: Invocation) -> Run:
        """Runs a command without the change. The Machine keeps the result for all Proofs of that commit and recipe."""
        if command not in self._on_the_base:
            repo = self.site.repo
            image = await self.site.image_digest(self._step(), PROOF)
            recipe = ascii([command, repo.model_dump(include=_RECIPE), repo.env_values, image])
            name = hashlib.sha256(recipe.encode()).hexdigest()[:24]
            async with self.site.execution.locks[f"{self._results_area}/{name}"]:
                self._on_the_base[command] = await self._kept_run(name) or await self._run_and_keep(command, name)
        return self._on_the_base[command]

    async def overwrite(self, texts: Mapping[str, str]) -> None:
        """Gives some files another text, and builds nothing."""
        self._variant = None
        for path, text in texts.items():
            await self._shell(f"cat > {shlex.quote(f'./{path}')}", stdin=text)

    async def files_left(self) -> dict[str, bytes]:
        """Returns the pictures that the last run has left in `$PROOF_FILES`. One beyond the limits is empty."""
        if not self._has_files:
            return {}
        fields = (await self._script("pictures")).split(b"\0")
        names = (name.decode(errors="replace") for name in fields[1::2])
        return dict(zip(names, map(base64.b64decode, fields[2::2]), strict=False))

    async def _run_part(self, folder: str, command: str, seconds: float | None, is_first: bool) -> runs.Part:
        env = {"PROOF_FOLDER": folder, "PROOF_BEGINS": "yes" * is_first}
        # The command is part of the script, so that a daemon's `commands.log` shows it to the Machine's owner.
        whole = f"PROOF_COMMAND={shlex.quote(command)}\n{script('run-tests')}"
        output = await self._shell(whole, env=env, seconds=seconds)
        text = (await self._whole_output()).decode(errors="replace")
        heading, *reports = (await self._script("reports")).split(b"\0")
        took, _, has_files = heading.decode(errors="replace").partition(" ")
        self._has_files = bool(has_files)
        seconds = seconds or self.site.repo.timeout_seconds
        with suppress(ValueError):
            seconds = float(took.replace(",", "."))
        return runs.Part(folder, output, text, reports, seconds)

    async def _kept_run(self, name: str) -> Run | None:
        # It is read by a command, so that a Job which is resumed gets the same answer and takes the same course.
        with suppress(ValidationError):
            return _RUN.validate_json(await self._script("kept-run", NAME=name))
        return None

    async def _run_and_keep(self, command: Invocation, name: str) -> Run:
        self.say(f"On the base: {command}")
        run = await self.run_afresh(command, BASE)
        if run.finished and not run.unexplained:  # Any other failure may be the Machine's, and may pass.
            kept = json.dumps(encodable_json(_RUN.dump_python(replace(run, text=""))))
            await self.site.execution.put(self._results_area, name, BytesIO(kept.encode()))
        return run

    async def _apply(self, step: str, variant: Variant) -> None:
        site = self.site
        area = site.area(PROOF)
        if variant.files:
            submodules = site.submodule_lines(
                self.commit if any(change.is_submodule for change in variant.files) else self.before
            )
            paths = "".join(sorted(f"{change.path}\0" for change in variant.files))
            await site.run_script(
                f"{step}-apply", area, "contents", "apply", stdin=paths, SOURCE=self.commit, SUBMODULES=submodules
            )
        for number, (change, text) in enumerate(variant.texts):
            await site.run_script(f"{step}-write{number}", area, "overwrite", stdin=text, FILE=change.path)

    async def _rebuild(self, step: str, build: building.Build, variant: Variant) -> bool:
        """Returns False if `setup` could not run again, and the base's build will do."""
        site = self.site
        behind = await site.repository.mirror.changes(self.base, self.before) if self.base != self.before else []
        unbuilt = [*behind, *variant.changes]
        try:
            await building.rebuild(site, step, PROOF, build, unbuilt)
        except building.SetupFailed as failure:
            if building.only_metadata_is_stale(site, build, unbuilt):
                return False
            is_online = site.repo.allow_hosts or site.repo.network
            hint = "" if is_online else " It has no network, as the repository has no allow_hosts."
            raise CannotBuild(
                f"the change touches what `setup` reads, so that was run again.{hint} {failure}"
            ) from None
        return True

    async def _shell(
        self, command: str, stdin: str = "", env: dict[str, str] | None = None, seconds: float | None = None
    ) -> Output:
        output = await self.site.shell(
            self._step(), command, which=PROOF, stdin=stdin, env=env, seconds=seconds, with_services=True
        )
        if output.ending is Ending.INTERRUPTED:
            raise Refused("it was interrupted by a restart of its Machine. Try again.")
        return output

    async def _script(self, name: str, **env: str) -> bytes:
        await self.site.run_script(self._step(), self.site.area(PROOF), name, reads=None, stdin="", **env)
        return await self._whole_output()

    async def _whole_output(self) -> bytes:
        """Returns all that the last command has printed."""
        return await self.site.execution.whole_output(f"{self.site.execution.key}/{self._name}{self._steps}")

    def _step(self) -> str:
        """Names the next command. A Job that is resumed takes the same course, and so gives the same names."""
        self._steps += 1
        return f"{self._name}{self._steps}"
