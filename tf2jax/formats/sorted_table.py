"""The LevelDB-style sorted tables that checkpoints keep their keys in.

A table is data blocks, an unused meta block, an index block that maps the last key of each data
block to its position, and a footer with the positions of the last two.
"""

import bisect
import mmap
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

import google_crc32c
import numpy as np

from tf2jax.errors import DataLossError
from tf2jax.formats.lookalikes import identify
from tf2jax.formats.varints import pack_varints, read_varint, read_varints

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_BLOCK_SIZE = 256 * 1024
_RAW, _SNAPPY = b"\0", b"\1"
# Snappy cannot expand a block 22 times, and TensorFlow spells out every sixteenth key.
_MAX_EXPANSION = 64


def checksum(*parts: bytes | np.ndarray) -> bytes:
    """The masked CRC32C of the parts end to end, as it is stored."""
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


class SortedTable:
    """Blocks are read and verified when a key in them is asked for."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        footer = data[-_FOOTER_SIZE:]
        if len(footer) < _FOOTER_SIZE or not footer.endswith(MAGIC):
            description = identify(data[:_BLOCK_SIZE]) or "no checkpoint file, or it is cut short"
            raise DataLossError(f"it is {description}")
        self._data = data
        self._index = self._block(footer, skip=2)

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        last = None
        for _, handle in self._index:
            for key, value in self._block(handle):
                if last is not None and key <= last:
                    raise DataLossError("its keys are out of order")
                last = key
                yield key, value

    def get(self, key: bytes) -> bytes | None:
        at = bisect.bisect_left(self._index, key, key=lambda entry: entry[0])
        return dict(self._block(self._index[at][1])).get(key) if at < len(self._index) else None

    def _block(self, handle: bytes, skip: int = 0) -> list[tuple[bytes, bytes]]:
        try:
            offset, size = read_varints(handle, 0, skip + 2)[0][skip:]
            end = offset + size
            block, kind = self._data[offset:end], self._data[end : end + 1]
            if checksum(block, kind) != self._data[end + 1 : end + 5]:
                raise DataLossError("a block does not match its checksum")
            return _parse_block(block if kind == _RAW else _decompress(block, kind))
        except (IndexError, struct.error):
            raise DataLossError("a block is malformed") from None


def _decompress(block: bytes, kind: bytes) -> bytes:
    import cramjam

    if kind != _SNAPPY:
        raise DataLossError(f"a block has the unknown compression {kind[0]}")
    # The library allocates the declared size at once, and aborts if it cannot.
    if read_varint(block, 0)[0] > _MAX_EXPANSION * len(block):
        raise DataLossError("a block declares more than it can hold")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise DataLossError(f"a block does not decompress: {error}") from None


def _parse_block(block: bytes) -> list[tuple[bytes, bytes]]:
    [restart_count] = struct.unpack("<I", block[-4:])
    end = len(block) - 4 * (restart_count + 1)
    entries, key, position, room = [], b"", 0, _MAX_EXPANSION * len(block)
    while position < end:
        (shared, key_size, value_size), key_start = read_varints(block, position, 3)
        value_start = key_start + key_size
        position = value_start + value_size
        room -= shared
        if shared > len(key) or position > end or room < 0:
            raise IndexError
        key = key[:shared] + block[key_start:value_start]
        entries.append((key, block[value_start:position]))
    return entries


def write_table(file: BinaryIO, entries: Mapping[bytes, bytes]) -> None:
    index, pending, pending_size = [], [], 0
    for count, (key, value) in enumerate(sorted(entries.items()), 1):
        pending.append((key, value))
        pending_size += len(key) + len(value)
        if pending_size >= _BLOCK_SIZE or count == len(entries):
            index.append((key, _write_block(file, pending)))
            pending, pending_size = [], 0
    handles = _write_block(file, []) + _write_block(file, index)
    file.write(handles.ljust(_FOOTER_SIZE - len(MAGIC), b"\0") + MAGIC)


def _write_block(file: BinaryIO, entries: Sequence[tuple[bytes, bytes]]) -> bytes:
    """Returns the block's handle. No key shares a prefix, so each entry is a restart point."""
    body, restarts = bytearray(), []
    for key, value in entries:
        restarts.append(len(body))
        body += pack_varints([0, len(key), len(value)]) + key + value
    restarts = restarts or [0]
    block = bytes(body) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    handle = pack_varints([file.tell(), len(block)])
    file.writelines([block, _RAW, checksum(block, _RAW)])
    return handle
