"""Matches the language versions that a CI job asks for with those that this machine has."""

import re
from dataclasses import dataclass, field

from superagent.onboarding import toolchains, version_files
from superagent.onboarding.ci.jobs import Job
from superagent.onboarding.recipes import Language, Project


@dataclass
class Versions:
    found: dict[Language, toolchains.Toolchain] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @property
    def distance(self) -> tuple[int, int]:
        """How far they are from this machine: by those that it lacks, and then by those that are not its default."""
        others = [language for language, toolchain in self.found.items() if toolchain != toolchains.find(language, "")]
        return len(self.missing), len(others)


def versions_for(job: Job, project: Project) -> Versions:
    versions = Versions()
    for language in (Language.PYTHON, Language.NODE):
        fallback = version_files.toolchain_for(project, language)
        wanted = _wanted_version(job, language, project)
        toolchain = toolchains.find(language, wanted) if wanted else fallback
        if wanted and not toolchain:
            instead = f", so {fallback.version} stands in" if fallback else ""
            versions.missing.append(f"{language} {wanted}: this machine does not have it{instead}")
        if chosen := toolchain or fallback:
            versions.found[language] = chosen
    return versions


def _wanted_version(job: Job, language: Language, project: Project) -> str:
    name = language.lower()
    wishes = re.findall(rf"(?:^|/){name}:(\d[\d.]*)", job.image)
    for step in job.steps:
        wishes += step.inputs.get(f"{name}-version", "").split()[-1:]
        wishes.append(version_files.version_in(project, step.inputs.get(f"{name}-version-file", ""), language))
        wishes += re.findall(rf"\buv {name} (?:install|pin) (\d[\d.]*)", step.script)
    return next(filter(None, reversed(wishes)), "")
