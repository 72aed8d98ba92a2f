"""Reads and rewrites ONNX models, for `ogive convert` and `ogive audit`."""

from importlib.util import find_spec

if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
    raise RuntimeError("ONNX models need more packages: pip install onnxruntime onnxscript")
