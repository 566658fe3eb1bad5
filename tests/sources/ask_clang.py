"""Prints what Clang says of the kernels in each FOLDER/PROGRAM/NAME.cl, as one line of JSON for each source.

NAME.options holds the build options. Sources that do not compile are left out. It needs Debian's python3-clang.
"""

import ctypes
import json
import re
import shlex
import sys
from pathlib import Path

from clang.cindex import CursorKind, Diagnostic, Index, TranslationUnit, TranslationUnitLoadError, TypeKind, conf

# What a driver would add.
DRIVER = "-x cl -w -D__OPENCL_VERSION__=120 -D__IMAGE_SUPPORT__=1 -D__ENDIAN_LITTLE__=1"
SPACES = {1: "Global", 2: "Local", 3: "Constant"}
# A kernel has a calling convention of its own, which libclang calls "unexposed".
KERNEL_CONVENTION = 200


def describe(parameter):
    whole = parameter.type.get_canonical()
    if whole.kind == TypeKind.POINTER:
        sized = whole.get_pointee()
    elif whole.kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY):
        sized = whole.element_type
    else:
        sized = None
    if sized is not None:
        takes = SPACES.get(sized.get_address_space() or whole.get_address_space(), "Unknown")
    elif "image" in whole.spelling and whole.kind != TypeKind.RECORD:
        takes = f"Image {re.search('read_only|write_only|read_write', whole.spelling)[0]}"
    else:
        takes = "Sampler" if "sampler_t" in whole.spelling else "Value"
    sized = whole if sized is None else sized
    return {"name": parameter.spelling, "takes": takes, "size": sized.get_size(), "alignment": sized.get_align()}


def is_kernel(cursor):
    convention = conf.lib.clang_getFunctionTypeCallingConv
    convention.argtypes, convention.restype = [type(cursor.type)], ctypes.c_int
    return cursor.kind == CursorKind.FUNCTION_DECL and convention(cursor.type) == KERNEL_CONVENTION


def parse(path, options):
    """None if it does not compile."""
    words = shlex.split(f"{DRIVER} {options}")
    try:
        unit = Index.create().parse(str(path), words, options=TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
    except TranslationUnitLoadError:
        return None
    return None if any(diagnostic.severity >= Diagnostic.Error for diagnostic in unit.diagnostics) else unit


for path in sorted(Path(sys.argv[1]).resolve().glob("*/*.cl")):
    options = path.with_suffix(".options").read_text().strip()
    unit = parse(path, options)
    if unit is None:
        print(f"{path} does not compile", file=sys.stderr)
        continue
    kernels = filter(is_kernel, unit.cursor.get_children())
    answer = {
        "program": path.parent.name,
        "path": str(path),
        "options": options,
        "includes": sorted({include.include.name for include in unit.get_includes()}),
        "kernels": {kernel.spelling: list(map(describe, kernel.get_arguments())) for kernel in kernels},
    }
    print(json.dumps(answer))
