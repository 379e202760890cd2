"""Go, Cargo, Maven, Gradle and CMake. Their own tools rebuild what a change touches whenever tests are run."""

import os
import re

from superagent.onboarding.recipes import Language, Project, Recipe, Runner, Tests
from superagent.onboarding.toolchains import home_of, mounts_for

_STEMS = r"basename -a {tests} | sed 's/\..*//'"


def go(project: Project) -> list[Recipe]:
    if "go.mod" not in project.files:
        return []
    packages = "$(dirname {tests} | sed 's|^|./|' | sort -u)"
    runners = [Runner(f"{test} ./...", f"{test} {packages}") for test in ("go test -v", "go test -v -vet=off -short")]
    has_cc = project.ask(project.ask("go", "env", "CC") or "cc", "--version")
    recipe = Recipe(
        source="Go",
        # Compiling once fills the build cache, which would otherwise be empty for every Proof.
        setup=("go mod download", "go test -run '^$' ./... || true"),
        tests=(Tests(Language.GO, tuple(runners)),),
        mounts=mounts_for(project.ask("go", "env", "GOROOT"), home_of("go")),
        env={} if has_cc else {"CGO_ENABLED": "0"},
    )
    return [recipe]


def cargo(project: Project) -> list[Recipe]:
    if "Cargo.toml" not in project.files:
        return []
    test = "cargo test --offline --workspace --no-fail-fast"
    runners = (Runner(test, f"{test} $({_STEMS} | sed 's/^/--test /')"), Runner(test, test))
    setup = ("cargo fetch", "cargo test --workspace --no-run || true")
    mounts = mounts_for(project.ask("rustc", "--print", "sysroot"))
    return [Recipe(source="Cargo", setup=setup, tests=(Tests(Language.RUST, runners),), mounts=mounts)]


def maven(project: Project) -> list[Recipe]:
    if "pom.xml" not in project.files:
        return []
    program = "./mvnw" if "mvnw" in project.files and not home_of("mvn") else "mvn"
    mvn = f'{program} -B -q -Dmaven.repo.local="$HOME/.m2"'
    only = f"-Dsurefire.failIfNoSpecifiedTests=false -Dtest=$({_STEMS} | paste -sd, -)"
    tests = Tests(Language.JAVA, (Runner(f"{mvn} -o test", f"{mvn} -o test {only}"),))
    # Maven downloads a part of its test runner only when it runs tests.
    setup = (f"{mvn} test -Dmaven.test.failure.ignore",)
    return [Recipe(source="Maven", setup=setup, tests=(tests,), mounts=_java("mvn"))]


def gradle(project: Project) -> list[Recipe]:
    if not {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"} & project.files:
        return []
    program = f'{"./gradlew" if "gradlew" in project.files else "gradle"} --no-daemon -g "$HOME/.gradle"'
    test = f"{program} --offline cleanTest test --continue"
    runners = (Runner(test, f"{test} $({_STEMS} | sed 's/^/--tests /')"), Runner(test, test))
    setup = (f"{program} testClasses", f"{program} test || true")
    return [Recipe(source="Gradle", setup=setup, tests=(Tests(Language.JAVA, runners),), mounts=_java("gradle"))]


def cmake(project: Project) -> list[Recipe]:
    if "CMakeLists.txt" not in project.files:
        return []
    options = re.findall(r"option\s*\(\s*(\w*TEST\w*)", project.text("CMakeLists.txt"), re.IGNORECASE)
    wanted = [
        f" -D{name}=ON"
        for name in options
        if re.search(r"TEST(?:S|ING)?$", name) and not re.search("DISABLE|NO_|SKIP", name)
    ]
    ctest = "ctest --test-dir build --output-on-failure --no-tests=error --output-junit junit.xml"
    test = f"cmake --build build -j4 && {ctest}"
    # With a limit, a test that hangs fails like any other, as it does in Go, Jest and Mocha.
    tests = Tests(Language.C, tuple(Runner(command, command) for command in (f"{test} --timeout 120", test)))
    setups = dict.fromkeys(["cmake -S . -B build" + "".join(wanted), "cmake -S . -B build"])
    mounts = mounts_for(home_of("cmake"))
    return [Recipe(source="CMake", setup=(setup,), tests=(tests,), mounts=mounts) for setup in setups]


def _java(tool: str) -> tuple[str, ...]:
    return mounts_for(os.environ.get("JAVA_HOME") or home_of("java"), home_of(tool))
