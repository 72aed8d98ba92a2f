"""Keras chooses its back end once, so the Makefile runs its tests again for each of the others."""

import os

from tests.python.conftest import cli, pytest_runtest_setup  # noqa: F401

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
