from tests.python.conftest import cli  # noqa: F401
