"""Setting one parameter in a 1 MiB file beside a 100 kB one, in every format."""

import gc
import itertools
import statistics
import time

from benchmarks.findings import Findings, InvalidRunError, Row, at_most, say
from benchmarks.options import Options
from trimtab import collector, formats

_SMALL, _LARGE = 100_000, 2**20 - 100  # the edit must fit too
_SMALL_EDITS = 10  # so that both sides run for as long, and meet the same swings in the machine's speed

# The length of LOTS. It keeps a large file just within the limit of 50,000 values, which may count keys and tokens.
_PADDING = {"yaml": 148, "json": 196, "toml": 62, "hcl": 312, "xml": 4}

# The start, a block to repeat, the end, and the name of a parameter in a block.
_FLAT = ("", "# about N\nkey_N = N\nname_N = value\n\n", "", "key_N")
_FILES = {
    "ini": ("[mysqld]\n", *_FLAT[1:]),
    "properties": _FLAT,
    "props-plus": _FLAT,
    "postgresql": _FLAT,
    "pgbouncer": ("[mysqld]\n", *_FLAT[1:]),
    "php": ("", "; about N\nkey_N = N\nname_N = value\n\n", "", "key_N"),
    "redis": ("", "# about N\nkey-N N\nname-N value\n\n", "", "key-N"),
    "dotenv": ("", "# about N\nKEY_N=N\nOTHER_N=value\n\n", "", "KEY_N"),
    "yaml": ("", "# about N\npart_N:\n  key: N\n  name: LOTS\n  list: [1, 2]\n", "", "part_N.key"),
    "json": ("{\n", '  "part_N": {"key": N, "name": "LOTS", "list": [1, 2]},\n', '  "last": 1\n}\n', "part_N.key"),
    "toml": ("", '# about N\n[part_N]\nkey = N\nname = "LOTS"\nlist = [1, 2]\n\n', "", "part_N.key"),
    "hcl": ("", '# about N\npart_N {\n  key = N\n  name = "LOTS"\n  list = [1, 2]\n}\n', "", "part_N.key"),
    "xml": ("<r>\n", '  <!--N-->\n  <part_N a="b"><key>N</key><name>LOTS</name></part_N>\n', "</r>\n", "r.part_N.key"),
}


async def run(options: Options) -> Findings:
    collector.relax()  # as in the operator
    rows = []
    for name in formats.NAMES:
        _edit(name, 1000, 0)  # loads the parser
        small, large, texts = [], [], itertools.count(1)
        for _ in range(options.rounds):
            before = [_edit(name, options.sized(_SMALL), next(texts)) for _ in range(_SMALL_EDITS // 2)]
            large.append(_edit(name, options.sized(_LARGE), next(texts)))
            after = [_edit(name, options.sized(_SMALL), next(texts)) for _ in range(_SMALL_EDITS // 2)]
            small.append(statistics.mean(before + after))
        say(f"{name}: {min(small):.0f} and {min(large):.0f} ms at best")
        rows.append(Row(f"editing 1 MiB of {name}", "ms", large, at_most(12), "100 kB", small))
    return Findings(rows)


def _edit(name: str, size: int, serial: int) -> float:
    """In milliseconds. Each serial number has a text of its own, so that nothing can be remembered."""
    start, block, end, parameter = _FILES[name]
    block = block.replace("LOTS", "x" * _PADDING.get(name, 0))
    first = 100_000 + serial  # numbers of one length
    numbers = range(first, first + max(1, (size - len(start + end)) // len(block.replace("N", str(first)))))
    text = "".join(itertools.chain(start, (block.replace("N", str(number)) for number in numbers), end))
    editor, middle = formats.named(name, "mysqld"), parameter.replace("N", str(numbers[len(numbers) // 2]))
    gc.collect()
    began = time.perf_counter()
    edited = editor.set(text, middle, "7")
    milliseconds = (time.perf_counter() - began) * 1000
    if len(edited) >= len(text):
        raise InvalidRunError(f"{name}: {middle} was not changed in place")
    return milliseconds
