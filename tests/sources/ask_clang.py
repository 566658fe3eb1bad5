"""Prints what Clang says of the kernels in each FOLDER/PROGRAM/NAME.cl, as one line of JSON for each source.

NAME.options holds the build options. Sources that do not compile are left out. It needs Debian's python3-clang.
"""

import ctypes
import json
import re
import shlex
import sys
from pathlib import Path

from clang.cindex import CursorKind, Diagnostic, Index, TranslationUnit, TypeKind, conf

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
    return convention(cursor.type) == KERNEL_CONVENTION


for path in sorted(Path(sys.argv[1]).glob("*/*.cl")):
    options = path.with_suffix(".options").read_text().strip()
    words = shlex.split(f"{DRIVER} {options}")
    unit = Index.create().parse(str(path), words, options=TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
    if any(diagnostic.severity >= Diagnostic.Error for diagnostic in unit.diagnostics):
        print(f"{path} does not compile", file=sys.stderr)
        continue
    functions = (cursor for cursor in unit.cursor.get_children() if cursor.kind == CursorKind.FUNCTION_DECL)
    kernels = {cursor.spelling: list(map(describe, cursor.get_arguments())) for cursor in functions if is_kernel(cursor)}
    includes = sorted({include.include.name for include in unit.get_includes()})
    print(json.dumps({"program": path.parent.name, "path": str(path), "options": options, "includes": includes, "kernels": kernels}))
