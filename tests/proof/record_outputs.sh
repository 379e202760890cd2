#!/usr/bin/env bash
# Records what real test runners print and report, into outputs/. They must all be on the PATH.
# Each suite has a test that passes, one that fails, one that is skipped, and a file that cannot be loaded.
outputs=$(cd "$(dirname "$0")/outputs" && pwd)
sample=/tmp/sample
begin() { cd / && rm -rf $sample && mkdir $sample && cd $sample; }
put() { mkdir -p "$(dirname "$1")" && cat > "$1"; }
# This keeps the files small, and free of the recording machine's name and paths.
tidy() { sed -E '/^ +at .*(node_modules|node:)/d; s#[^ ("]*(node_modules|site-packages|/lib/python)#...#g; s/hostname="[^"]*"//'; }
record() {
    "${@:2}" 2>&1 | tidy > "$outputs/$1.txt"
    [ ! -e report ] || tidy < report > "$outputs/$1.report"
    rm -f report
}
export NO_COLOR=1 RUST_BACKTRACE=0 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1

begin
put test_a.py <<'END'
import unittest

class Sums(unittest.TestCase):
    def test_passes(self):
        print("noise", flush=True)

    def test_fails(self):
        "It has a docstring."
        import nowhere

    @unittest.skip("later")
    def test_skipped(self): ...
END
echo 'import nowhere' | put test_b.py
record unittest python -m unittest
record unittest-verbose python -m unittest -v
echo 'SECRET_KEY = "sample"' | put settings.py
record django python -m django test --settings settings
record django-verbose python -m django test --settings settings -v2
echo 'def test_lacks_a_fixture(nothing): ...' | put test_c.py
record pytest python -m pytest -q --continue-on-collection-errors --junitxml=report
echo 'def test_one(): assert True' | put test_d.py
record pytest-coverage python -m pytest -q -p pytest_cov --cov=. --cov-fail-under=100 --junitxml=report test_d.py

begin
echo '{}' | put package.json
suite="describe('sums', () => { it('passes', () => {}); it('fails', () => { require('nowhere') }); it.skip('skipped', () => {}) })"
echo "$suite" | put a.test.js
record mocha mocha a.test.js
record mocha-tap mocha --reporter=tap a.test.js
record mocha-json mocha --reporter=json a.test.js
echo "require('nowhere')" | put b.test.js
record mocha-unloadable mocha b.test.js
record jest jest
record jest-json jest --json --outputFile=report
record vitest vitest run --globals
record vitest-junit vitest run --globals --reporter=default --reporter=junit --outputFile.junit=report
echo "const { describe, it } = require('node:test'); $suite" | put a.test.js
record node node --test --test-reporter=tap
record node-spec node --test --test-reporter=spec
put a.test.js <<'END'
const t = require('tap')
t.test('sums', async t => {
  t.test('passes', async t => t.equal(1, 1))
  t.test('fails', async t => t.equal(1, 2))
  t.skip('skipped', async t => t.equal(1, 1))
})
END
rm -rf node_modules
ln -s "$(dirname "$(dirname "$(command -v tap)")")" node_modules
record tap tap --reporter=tap --disable-coverage --allow-empty-coverage a.test.js b.test.js

begin
echo 'module sample' | put go.mod
put a/a_test.go <<'END'
package a
import "testing"
func TestPasses(t *testing.T) {}
func TestFails(t *testing.T) { t.Run("inner", func(t *testing.T) { t.Error("wrong") }) }
func TestSkipped(t *testing.T) { t.Skip() }
END
printf 'package b\nimport "testing"\nfunc TestFails(t *testing.T) {}\n' | put b/b_test.go
printf 'package c\nvar X = nowhere\n' | put c/c.go
record go go test ./...
record go-verbose go test -v ./...
record go-json go test -json ./...

begin
printf '[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n' | put Cargo.toml
put src/lib.rs <<'END'
/// ```
/// sample::one();
/// ```
pub fn one() {}
#[test] fn passes() {}
#[test] fn fails() { assert_eq!(1, 2) }
#[test] #[ignore = "later"] fn skipped() {}
END
echo '#[test] fn fails() {}' | put tests/other.rs
record cargo cargo test --offline --no-fail-fast
record cargo-quiet cargo test --offline --no-fail-fast -q
echo '#[test] fn fails() { std::process::abort() }' | put tests/other.rs
record cargo-crash cargo test --offline --test other
echo '#[test] fn fails() { sample::nowhere() }' | put tests/other.rs
record cargo-unloadable cargo test --offline --test other

begin
put CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(sample NONE)
enable_testing()
add_test(passes true)
add_test(fails false)
add_test(skipped false)
add_test(unbuilt ./nowhere)
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 1)
END
cmake . > /dev/null
record ctest ctest
record ctest-junit ctest --output-junit report
cd / && rm -rf $sample
