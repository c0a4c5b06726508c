"""A linked firmware image, read from its ELF file."""

import io
from dataclasses import dataclass


@dataclass(frozen=True)
class Image:
    """The output of the linker."""

    elf: bytes
    start_address: int
    flash: bytes
    variable_bytes: int
    function_addresses: dict[str, int]
    vector_table: range
    """The addresses that the vector table occupies."""


def parse_elf(content: bytes) -> Image:
    """Return the image in `content`, an ELF file linked with `image.ld`."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    sections = {section.name: section for section in ELFFile(io.BytesIO(content)).iter_sections()}
    symbol_table = sections[".symtab"]
    assert isinstance(symbol_table, SymbolTableSection)
    symbols = list(symbol_table.iter_symbols())
    # Bit 0 of a function's symbol marks Thumb code.
    function_addresses = {s.name: s["st_value"] & ~1 for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
    text, data = sections[".text"], sections[".data"].data() if ".data" in sections else b""
    variable_bytes = len(data) + (sections[".bss"]["sh_size"] if ".bss" in sections else 0)
    addresses = {symbol.name: symbol["st_value"] for symbol in symbols}
    vector_table = range(addresses["vectors_start"], addresses["vectors_end"])
    flash = text.data() + data
    return Image(content, text["sh_addr"], flash, variable_bytes, function_addresses, vector_table)
