"""How the tests are collected and run. Their fixtures are in `fixtures.py`."""

import gc
import os
import re
import shutil
import tempfile

_SERVERS = ({"postgres"}, {"chromium"}, {"synapse", "matrix"}, {"gitea_server", "gitea"})
"""For each server: the fixtures and the parameters that ask for it."""


def pytest_configure(config):
    _keep_files_in_memory()
    only_hands_out_tests = config.getoption("numprocesses") and not hasattr(config, "workerinput")
    if not only_hands_out_tests:
        gc.disable()  # Until all is imported, the collector would find nothing to free.
        config.pluginmanager.import_plugin("tests.fixtures")


def _keep_files_in_memory():
    """Does so where there is room, since syncing and deleting files is slow on a disk."""
    memory = "/dev/shm"
    if "TMPDIR" not in os.environ and os.path.isdir(memory):
        has_room = shutil.disk_usage(memory).free > 6e9
        if has_room and not os.statvfs(memory).f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = memory


def pytest_collection_modifyitems(items):
    """Puts the longest tests first, and those that need the same server together, so that few processes start it."""

    def place(item):
        parameters = str(item.callspec.params) if hasattr(item, "callspec") else ""
        names = {*item.fixturenames, *re.findall(r"'(gitea|matrix|postgres)", parameters)}
        is_long = item.path.name in ("test_crashes.py", "test_races.py", "test_any_order.py")
        return not is_long, *(names.isdisjoint(server) for server in _SERVERS)

    items.sort(key=place)


def pytest_collection_finish():
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)  # as the `superagent` command does


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)
    elif metafunc.definition.get_closest_marker("on_postgres"):
        metafunc.parametrize("database_url", ["postgres"], indirect=True)
