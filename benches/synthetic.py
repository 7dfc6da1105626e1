"""Writes inputs of any size for the scaling table, without a toolkit."""

import struct
import zipfile
from pathlib import Path

ONE_MODULE = (
    Path(__file__).resolve().parent.parent / "tests/fixtures/bin/containers/zstd.fatbin"
)

ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
INFO_RECORD = struct.Struct("<BBHII")
PROGBITS, SYMTAB, STRTAB, SYMTAB_SHNDX, CUDA_INFO = 1, 2, 3, 18, 0x70000000
GLOBAL_FUNCTION, KERNEL, EXTENDED_INDEX = 0x12, 0x10, 0xFFFF
REGISTER_COUNT, STACK_SIZE = 0x2F, 0x12
CODE = bytes(32)


def kernel_name(index: int) -> str:
    name = f"kernel{index:07}"
    return f"_ZN5bench{len(name)}{name}EPf"


def cubin_kernels(path: Path, count: int) -> None:
    """One sm_80 cubin, with extended section numbering so that any count fits."""
    strings_index, symbols_index, first_text_index = 1, 2, 5
    strings, info = bytearray(1), bytearray()
    symbols, symbol_sections = bytearray(SYMBOL.size), bytearray(4)

    def intern(text: str) -> int:
        offset = len(strings)
        strings.extend(text.encode() + b"\0")
        return offset

    # name, type, link, info, entry size, contents
    sections: list[tuple[int, int, int, int, int, bytes | bytearray]] = [
        (intern(".strtab"), STRTAB, 0, 0, 0, strings),
        (intern(".symtab"), SYMTAB, strings_index, 1, SYMBOL.size, symbols),
        (intern(".symtab_shndx"), SYMTAB_SHNDX, symbols_index, 0, 4, symbol_sections),
        (intern(".nv.info"), CUDA_INFO, symbols_index, 0, 0, info),
    ]
    for index in range(count):
        name, symbol = kernel_name(index), index + 1
        symbols += SYMBOL.pack(
            intern(name), GLOBAL_FUNCTION, KERNEL, EXTENDED_INDEX, 0, len(CODE)
        )
        symbol_sections += struct.pack("<I", first_text_index + index)
        info += INFO_RECORD.pack(4, REGISTER_COUNT, 8, symbol, 8 + index % 200)
        info += INFO_RECORD.pack(4, STACK_SIZE, 8, symbol, 0)
        sections.append(
            (intern(f".text.{name}"), PROGBITS, symbols_index, symbol, 0, CODE)
        )

    body = bytearray()
    table = bytearray(SECTION_HEADER.pack(0, 0, 0, 0, 0, len(sections) + 1, 0, 0, 0, 0))
    for label, kind, link, extra, entry_size, contents in sections:
        start = ELF_HEADER.size + len(body)
        flags = 6 if kind == PROGBITS else 0
        table += SECTION_HEADER.pack(
            label, kind, flags, 0, start, len(contents), link, extra, 8, entry_size
        )
        body += contents + bytes(-len(contents) % 8)
    # A final cubin of ABI 7, as toolkit 12.9 writes for sm_80.
    identity = (b"\x7fELF\x02\x01\x01\x33\x07", 2, 190, 129)
    layout = (0, 0, ELF_HEADER.size + len(body), 0x500550, ELF_HEADER.size, 0, 0)
    header = ELF_HEADER.pack(*identity, *layout, SECTION_HEADER.size, 0, strings_index)
    path.write_bytes(header + body + table)


def ptx_kernels(path: Path, count: int) -> None:
    with path.open("w") as file:
        file.write(".version 8.0\n.target sm_80\n.address_size 64\n")
        for index in range(count):
            file.write(
                f".visible .entry {kernel_name(index)}(.param .u64 data)\n{{\n\tret;\n}}\n"
            )


def modules(path: Path, count: int) -> None:
    path.write_bytes(ONE_MODULE.read_bytes() * count)


def zip_members(path: Path, count: int) -> None:
    module = ONE_MODULE.read_bytes()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(count):
            archive.writestr(f"package/module{index}.fatbin", module)
