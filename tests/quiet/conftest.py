from tests.proof.conftest import rig  # noqa: F401
