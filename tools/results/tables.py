"""Each marked part of a page, as Markdown, from one processor's saved run."""

import re
from collections.abc import Callable, Iterable, Sequence

from ogive._bench.runner import THREADS
from ogive._tables import Cell, format_table
from tools.results.saved import Cells, Run

_ELEMENTWISE_PEERS = ("PyTorch", "ONNX Runtime")
_TOKENS = (1, 16, 128, 2048)


def _table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    return format_table("", header, rows).strip()


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _fastest(cells: Cells) -> str:
    return min((peer for peer in _ELEMENTWISE_PEERS if cells.get(peer)), key=cells.__getitem__)


def _lead(cells: Cells) -> float:
    return float(cells[_fastest(cells)] / cells["Ogive"])


def _milliseconds_and_cosine(cell: str) -> list[str]:
    return re.findall(r"[\d.]+", cell)


def headline(run: Run) -> str:
    def span(function: str) -> str:
        leads = [
            _lead(row) for name, row in run.rows.items() if name.partition(", ")[2] == function
        ]
        return " to ".join(_unique(f"{lead:.1f}" for lead in (min(leads), max(leads))))

    return (
        f"On four models' real data, GELU runs **{span('gelu')} times as fast** as the faster of "
        f"PyTorch and ONNX Runtime. The `fast` mode, which gives up the tail as they do, runs "
        f"{span('gelu, fast')} times as fast. That is on {run.processor}."
    )


def real(run: Run) -> str:
    models, _, functions = map(_unique, zip(*(n.partition(", ") for n in run.rows), strict=True))
    rows = ([f, *(f"{_lead(run.rows[f'{m}, {f}']):.2f}" for m in models)] for f in functions)
    return _table(["Function", *models], rows)


def beside_relu(run: Run) -> str:
    rows = (
        [name, row["Ogive"], _fastest(row), f"{_lead(row):.2f}", row["Times ReLU's time"]]
        for name, row in run.rows.items()
        if name not in ("gelu backward", "gelu, float64")  # which `real` shows
    )
    return _table(["Function", "ns a value", "Fastest peer", "Ratio", "Time over ReLU's"], rows)


def fused(run: Run) -> str:
    def cell(row: Cells) -> str:
        time = format(row["Times the slower's time"], ".1f")
        return f"{time} ({_lead(row):.1f})" if row["PyTorch"] else time

    forms, _, types = map(_unique, zip(*(n.rpartition(", ") for n in run.rows), strict=True))
    rows = ([form, *(cell(run.rows[f"{form}, {dtype}"]) for dtype in types)] for form in forms)
    return _table(["Form", *types], rows)


def int8_error(run: Run) -> str:
    columns = ("Ogive", "Q8_0", "quantize_dynamic", "bfloat16")
    rows = ([n.removeprefix("error of "), *map(row.get, columns)] for n, row in run.rows.items())
    return _table(["Model", *columns], rows)


def onnx(run: Run) -> str:
    files = [name for name, row in run.rows.items() if "MB" in row]
    inputs = _unique(name.partition(",")[0] for name in run.rows if name not in files)

    def times(size: str, file: str) -> str:
        found = (row[file] for name, row in run.rows.items() if name.startswith(size))
        return ", ".join(f"{time:.{1 if time < 100 else 0}f}" for time in found)

    def row(file: str) -> list[Cell]:
        facts = run.rows[file]
        moved = f"{facts['Moved by the batch']:.2f}"
        return [file, *(times(s, file) for s in inputs), facts["MB"], facts["Mean cosine"], moved]

    columns = [f"ms for {size}, on one thread and two" for size in inputs[:1]] + inputs[1:]
    return _table(["Model", *columns, "MB", "Cosine with float32", "Moved"], map(row, files))


_SERVERS = {
    "Ogive in ONNX Runtime, skipping padding": ("ONNX Runtime", "Ogive, skipping"),
    "Ogive in ONNX Runtime": ("ONNX Runtime", "Ogive"),
    "ONNX Runtime's int8": ("ONNX Runtime", "Runtime"),
    "CTranslate2's int8": ("ONNX Runtime", "CTranslate2"),
    "Ogive in PyTorch, skipping padding": ("PyTorch", "Ogive, skipping"),
    "Ogive in PyTorch": ("PyTorch", "Ogive"),
}


def padding(run: Run, servers: Iterable[str] = _SERVERS) -> str:
    def row(name: str) -> list[Cell]:
        host, column = _SERVERS[name]
        cells = (run.rows[f"{host}, {n}t"][column] for n in THREADS)
        (one, cosine), (two, _) = map(_milliseconds_and_cosine, cells)
        return [name, one, two, cosine]

    return _table(["", "ms, one thread", "Two threads", "Cosine with float32"], map(row, servers))


def serving(run: Run) -> str:
    table = padding(run, list(_SERVERS)[:4])
    return f"MiniLM on 32 real sentences, on {run.processor}:\n\n{table}"


def models(run: Run) -> str:
    names = _unique(name.removeprefix("eager ").rpartition(", ")[0] for name in run.rows)
    options = ("patch", "ffn=True", "linear=True")

    def cell(name: str, option: str) -> str:
        return ", ".join(
            f"{run.rows[f'eager {name}, {n}t'][f'x with {option}']:.2f}" for n in THREADS
        )

    rows = ([name, *(cell(name, option) for option in options)] for name in names)
    return _table(["Model", *(f"`{option}`" for option in options)], rows)


def _blocks(peers: Sequence[str]) -> Callable[[Run], str]:
    def table(run: Run) -> str:
        def cell(shape: str, tokens: int) -> str:
            rows = (run.rows[f"{shape}, {n}t, {tokens} tokens"] for n in THREADS)
            leads = (min(row[f"x {peer}"] for peer in peers if row[f"x {peer}"]) for row in rows)
            return ", ".join(f"{lead:.2f}" for lead in leads)

        shapes = _unique(name.partition(",")[0] for name in run.rows)
        rows = ([s.partition(" ")[2], *(cell(s, tokens) for tokens in _TOKENS)] for s in shapes)
        return _table(["Shape, on one thread and two", "1 token", "16", "128", "2,048"], rows)

    return table


def calls(run: Run) -> str:
    names = _unique(name.rsplit(", ", 2)[0] for name in run.rows if " x 3072" in name)
    columns = [(t, c) for t in (1, 128) for c in ("x PyTorch", "x PyTorch with backward")]
    rows = ([n, *(f"{run.rows[f'{n}, {t} x 3072, 1t'][c]:.2f}" for t, c in columns)] for n in names)
    return _table(["Call", "3,072 values", "With backward", "128 x 3,072", "With backward"], rows)


def training(run: Run) -> str:
    rows = (
        [name.removeprefix("training "), row["Saved MB"], row["Peak MB"], f"{row['x PyTorch']:.2f}"]
        for name, row in run.rows.items()
        if name.startswith("training")
    )
    return _table(["Block", "Saved MB", "Peak MB", "Ratio"], rows)


def framework(run: Run) -> str:
    (column,) = (name for name in run.rows["gelu"] if name.startswith("x "))
    names = [name for name in run.rows if " " not in name]
    rows = (
        [label, *(f"{run.rows[name + suffix][column]:.2f}" for name in names)]
        for label, suffix in (("forward", ""), ("backward", " backward"))
    )
    return _table([column.removeprefix("x "), *names], rows)


# For each mark in a page, the run that it shows and how.
PARTS: dict[str, tuple[str, Callable[[Run], str]]] = {
    "headline": ("real", headline),
    "serving": ("padding", serving),
    "real": ("real", real),
    "cache": ("cache", beside_relu),
    "ram": ("ram", beside_relu),
    "fused": ("fused", fused),
    "int8-speed": ("int8-speed", lambda run: f"![Speed in int8](images/int8-{run.folder}.png)"),
    "int8-error": ("int8-error", int8_error),
    "onnx": ("onnx", onnx),
    "padding": ("padding", padding),
    "models": ("models", models),
    "int8": ("int8", _blocks(["ORT dynamic", "MatMulNBits", "oneDNN"])),
    "ffn": ("ffn", _blocks(["PyTorch", "oneDNN"])),
    "calls": ("torch", calls),
    "training": ("torch", training),
    "jax": ("jax", framework),
    "tensorflow": ("tensorflow", framework),
}
