"""Go, Cargo, Maven, Gradle and CMake. Their own tools rebuild what a change touches whenever tests are run."""

import os
import re

from superagent.onboarding.hints import Hints
from superagent.onboarding.recipes import Project, Recipe, Runner, home_of, mounts_for

_STEMS = r"basename -a {tests} | sed 's/\..*//'"
_JAVA_TESTS = ("*Test.java", "*Tests.java", "*Test.kt")


def go(project: Project, hints: Hints) -> Recipe | None:
    if "go.mod" not in project.files:
        return None
    packages = "$(dirname {tests} | sed 's|^|./|' | sort -u)"
    runners = [Runner(f"{test} ./...", f"{test} {packages}") for test in ("go test -v", "go test -v -vet=off -short")]
    # Compiling once fills the build cache, which would otherwise be empty for every Proof.
    setup = "go mod download && { go test -run '^$' ./... || true; }"
    mounts = mounts_for(project.ask("go", "env", "GOROOT"), home_of("go"))
    has_cc = project.ask(project.ask("go", "env", "CC") or "cc", "--version")
    return Recipe("Go", ("*_test.go",), [setup], {".": runners}, mounts, {} if has_cc else {"CGO_ENABLED": "0"})


def cargo(project: Project, hints: Hints) -> Recipe | None:
    if "Cargo.toml" not in project.files:
        return None
    test = "cargo test --offline --workspace --no-fail-fast"
    runners = [Runner(test, f"{test} $({_STEMS} | sed 's/^/--test /')"), Runner(test, test)]
    setup = "cargo fetch && { cargo test --workspace --no-run || true; }"
    return Recipe(
        "Cargo", ("*tests/*.rs",), [setup], {".": runners}, mounts_for(project.ask("rustc", "--print", "sysroot"))
    )


def maven(project: Project, hints: Hints) -> Recipe | None:
    if "pom.xml" not in project.files:
        return None
    mvn = (
        f'{"./mvnw" if "mvnw" in project.files and not home_of("mvn") else "mvn"} -B -q -Dmaven.repo.local="$HOME/.m2"'
    )
    only = f"-Dsurefire.failIfNoSpecifiedTests=false -Dtest=$({_STEMS} | paste -sd, -)"
    # Maven downloads a part of its test runner only when it runs tests.
    setup = f"{mvn} test -Dmaven.test.failure.ignore"
    return Recipe(
        "Maven", _JAVA_TESTS, [setup], {".": [Runner(f"{mvn} -o test", f"{mvn} -o test {only}")]}, _java("mvn")
    )


def gradle(project: Project, hints: Hints) -> Recipe | None:
    if not {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"} & project.files:
        return None
    program = f'{"./gradlew" if "gradlew" in project.files else "gradle"} --no-daemon -g "$HOME/.gradle"'
    test = f"{program} --offline cleanTest test --continue"
    runners = [Runner(test, f"{test} $({_STEMS} | sed 's/^/--tests /')"), Runner(test, test)]
    return Recipe(
        "Gradle",
        _JAVA_TESTS,
        [f"{program} testClasses && {{ {program} test || true; }}"],
        {".": runners},
        _java("gradle"),
    )


def cmake(project: Project, hints: Hints) -> Recipe | None:
    if "CMakeLists.txt" not in project.files:
        return None
    options = re.findall(r"option\s*\(\s*(\w*TEST\w*)", project.text("CMakeLists.txt"), re.IGNORECASE)
    wanted = [
        f" -D{name}=ON"
        for name in options
        if re.search(r"TEST(?:S|ING)?$", name) and not re.search("DISABLE|NO_|SKIP", name)
    ]
    ctest = "ctest --test-dir build --output-on-failure --no-tests=error --output-junit junit.xml"
    test = f"cmake --build build -j4 && {ctest}"
    # With a limit, a test that hangs fails like any other, as it does in Go, Jest and Mocha.
    runners = [Runner(one, one) for one in (f"{test} --timeout 120", test)]
    setups = ["cmake -S . -B build" + "".join(wanted), "cmake -S . -B build"]
    return Recipe("CMake", (), setups, {".": runners}, mounts_for(home_of("cmake")))


def _java(tool: str) -> list[str]:
    return mounts_for(os.environ.get("JAVA_HOME") or home_of("java"), home_of(tool))
