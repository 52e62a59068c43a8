"""Fails where our headers or our library's exports disagree with those of the MXNet wheel.

Regular expressions only find the names that the wheel's headers declare. The C++ compiler judges them: one
program prints the type, size, offset or value behind every name, and it is built against each set of headers.
"""

from __future__ import annotations

import argparse
import difflib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from c_surface import ROOT

HEADERS = [
    "dlpack/dlpack.h",
    "mxnet/c_api.h",
    "mxnet/c_api_test.h",
    "mxnet/c_predict_api.h",
    "mxnet/runtime/c_runtime_api.h",
    "nnvm/c_api.h",
]
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")

PROBE = """
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <typeinfo>
#include <%s>
// Through a pointer, because typeid drops an outer const.
#define TYPE(label, ...) std::cout << label << ": " << typeid(__VA_ARGS__*).name() << '\\n';
#define VALUE(...) std::cout << #__VA_ARGS__ << ": " << (__VA_ARGS__) << '\\n';
int main() {
%s
}
"""


def run(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def exports(library: Path) -> set[str]:
    return {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()}


def own_text(include: Path, header: str) -> str:
    """The preprocessed header with its #defines, less what it includes."""
    text = run(CXX, "-E", "-dD", "-x", "c++", "-I", include, "-", stdin=f"#include <{header}>\n")
    pieces = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.MULTILINE)
    return "".join(body for file, body in zip(pieces[1::2], pieces[2::2]) if file.endswith(header))


def declared_name(declaration: str) -> str:
    in_parentheses = re.search(r"\(\**(\w+)\)\s*\(", declaration)
    return in_parentheses[1] if in_parentheses else re.findall(r"\w+", declaration)[-1]


def prototypes(text: str) -> dict[str, str]:
    return dict(re.findall(r"\b((?:MX|NN)\w+)\s*\(([^()]*)\)\s*;", text))


def questions(text: str, exported: set[str]) -> Iterator[str]:
    """Statements that print what the compiler makes of each name in a header."""
    for macro in re.findall(r"^#define (\w+)", text, flags=re.MULTILINE):
        yield f"#ifndef {macro}\n#error {macro} is not defined\n#endif"
    # The wheel declares a few functions that it does not have.
    for function in sorted(prototypes(text).keys() & exported):
        yield f'TYPE("{function}", decltype({function}))'
    for typedef in re.findall(r"\btypedef\b([^{;]*);", text):
        yield f'TYPE("{declared_name(typedef)}", {declared_name(typedef)})'
    for kind, tag, body, alias in re.findall(r"\b(struct|union|enum)\s*(\w*)\s*\{([^}]*)\}\s*(\w*)", text):
        name = tag or alias
        yield f"VALUE(sizeof({name})) VALUE(alignof({name}))"
        if kind == "enum":
            yield from (f"VALUE({enumerator})" for enumerator in re.findall(r"\b[a-zA-Z]\w*", body))
        else:
            for field in map(declared_name, body.split(";")[:-1]):
                yield f'TYPE("{name}.{field}", decltype({name}::{field})) VALUE(offsetof({name}, {field}))'


def answers(include: Path, header: str, program: str, exported: set[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe")
        run(CXX, "-x", "c++", "-I", include, "-o", probe, "-", stdin=program)
        lines = run(probe).splitlines()
    # Default arguments are no part of a function's type.
    for function, parameters in sorted(prototypes(own_text(include, header)).items()):
        if function in exported:
            lines.append(f"{function} defaults: " + ", ".join(re.findall(r"=\s*(\w+)", parameters)))
    return lines


def header_faults(ours: Path, theirs: Path, exported: set[str]) -> Iterator[str]:
    for header in HEADERS:
        program = PROBE % (header, "\n".join(questions(own_text(theirs, header), exported)))
        wanted, found = (answers(include, header, program, exported) for include in (theirs, ours))
        if not wanted:
            yield f"{header}: found nothing to compare"
        yield from difflib.unified_diff(
            wanted, found, f"the wheel's {header}", f"our {header}", n=0, lineterm=""
        )


def compile_strictly(include: Path) -> None:
    """Each header alone, and then all together."""
    for headers in [*([header] for header in HEADERS), HEADERS]:
        source = "".join(f"#include <{header}>\n" for header in headers)
        for compiler in ([CC, "-xc", "-std=c11"], [CXX, "-xc++", "-std=c++11"]):
            run(
                *compiler,
                "-Wall",
                "-Wextra",
                "-pedantic",
                "-Werror",
                "-fsyntax-only",
                "-I",
                include,
                "-",
                stdin=source,
            )


def library_faults(library: Path, exported: set[str]) -> Iterator[str]:
    ours = exports(library)
    yield from (f"{name} is not exported" for name in sorted(exported - ours))
    yield from (f"{name} is exported, but is not in MXNet's C API" for name in sorted(ours - exported))
    if not re.search(r"SONAME\s+libmxnet\.so\n", run("objdump", "-p", library)):
        yield "the SONAME is not libmxnet.so"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the built libmxnet.so")
    parser.add_argument("wheel", type=Path, help="the folder of the installed mxnet package")
    parser.add_argument("--include", type=Path, default=ROOT / "include", help="our headers")
    arguments = parser.parse_args()
    exported = {name for name in exports(arguments.wheel / "libmxnet.so") if name.startswith(("MX", "NN"))}
    compile_strictly(arguments.include)
    faults = [
        *library_faults(arguments.library, exported),
        *header_faults(arguments.include, arguments.wheel / "include", exported),
    ]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(exported)} functions and {len(HEADERS)} headers agree with the wheel's")


if __name__ == "__main__":
    main()
