"""Exported programs hold calls of our operators, so their schemas must last."""

from pathlib import Path

import torch

import ogive.torch  # noqa: F401, which defines them


def test_the_schemas_are_the_recorded_ones():
    """A line of schemas.txt may gain arguments with defaults, and is never taken away."""
    schemas = (str(schema) for schema in torch._C._jit_get_all_schemas())
    ours = sorted(schema for schema in schemas if schema.startswith("ogive::"))
    assert ours == Path(__file__).with_name("schemas.txt").read_text().splitlines()
