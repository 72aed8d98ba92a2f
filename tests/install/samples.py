"""Builds and runs the manual's C and C++ samples: samples.py CC CXX LIBRARY"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
HEADERS = {
    "c": "#include <assert.h>\n#include <ogive/ogive.h>\n#include <stdio.h>\n#include <stdlib.h>\n",
    "cpp": "#include <cassert>\n#include <ogive/ogive.hpp>\n",
}
BLOCK = """
    enum { tokens = 2 };
    static float x_data[tokens * 768], y_data[tokens * 768];
    static float up_data[3072 * 768], down_data[768 * 3072];
    x_data[0] = 20, up_data[0] = 1, down_data[0] = 3;
"""

# For each sample of a page, the program around it. @ marks its place.
PROGRAMS = {
    "README.md": ["int main() { @ assert(y[0] < -5.9e-9 && y[0] > -6e-9); }"],
    "docs/c.md": [
        "int main() { const long rows = 2, cols = 3; @ assert(y[5] == 0); }",
        """static int omp_get_max_threads(void) { return 3; } @
        int main(void) {
          static float x[1 << 17];
          const ogive_view view = ogive_dense(x, OGIVE_FLOAT32, 1, 1 << 17);
          ogive_options options = OGIVE_OPTIONS_INIT;
          options.executor = &openmp;
          assert(ogive_forward(OGIVE_SIGMOID, &view, &view, &options) == OGIVE_OK);
          assert(x[0] == 0.5 && x[(1 << 17) - 1] == 0.5);
        }""",
    ],
    "docs/ffn.md": [
        "int main(void) {" + BLOCK + "@ assert(y_data[0] == 60); }",
        """int main() { const float x[] = {20}, up[] = {1}, down[] = {3}; float y[1];
        @ assert(y[0] == 60); }""",
    ],
    "docs/int8.md": [
        "int main(void) {" + BLOCK + "@ assert(ogive_quantized_verify(layer.quantized) == 0); }",
        """int main() { const float x[] = {20}, weight[] = {3}; float y[1];
        const int inputs = 1, outputs = 1; @ assert(y[0] > 59.99 && y[0] < 60.01); }""",
    ],
    "docs/frameworks.md": [
        "@ int main(void) { float x = -6; activate(&x, 1); assert(x < -5.9e-9 && x > -6e-9); }"
    ],
    "docs/cuda.md": [
        """int main(void) { void* stream = 0;
        const ogive_view x = ogive_dense(0, OGIVE_FLOAT32, 0, 0), y = x;
        @ assert(*ogive_last_error() || ogive_check_device(OGIVE_DEVICE_CUDA) == OGIVE_OK); }"""
    ],
    "docs/contributing.md": [
        """@ using R = ogive::scalar::Relu6<ogive::scalar::Floats>;
        int main() { assert(R::value(7).v == 6 && R::first(7).v == 0 && R::first(1).v == 1); }""",
    ],
}


def main(cc, cxx, library):
    # tests/python/test_docs.py runs the one on the command line's page.
    pages = {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ROOT / "docs" / "cli.md"}
    for page in sorted(pages):
        samples = re.findall(r"^```(c|cpp)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        programs = PROGRAMS.get(str(page.relative_to(ROOT)), [])
        for (language, sample), program in zip(samples, programs, strict=True):
            print(page.name, sample.partition("\n")[0], flush=True)
            includes = "".join(re.findall(r"^#include.*\n", sample, re.M))
            body = re.sub(r"^#(include|pragma once).*\n", "", sample, flags=re.M)
            with tempfile.TemporaryDirectory() as folder:
                source, built = Path(folder, f"sample.{language}"), Path(folder, "sample")
                source.write_text(HEADERS[language] + includes + program.replace("@", f"\n{body}"))
                compiler = [cc, "-std=c99"] if language == "c" else [cxx, "-std=c++20"]
                paths = f"-I{ROOT}/include", f"-I{ROOT}/src", f"-Wl,-rpath,{Path(library).parent}"
                subprocess.run([*compiler, *paths, source, library, "-o", built], check=True)
                subprocess.run([built], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
