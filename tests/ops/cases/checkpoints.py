"""Ops that need files on disk are in tests/ops/test_file_ops.py."""

from tests.ops.dsl import Case, i32, strings

CASES = [
    Case("ShardedFilename", "pads", [strings("dir/%d"), i32(3), i32(123456)]),
    Case("ShardedFilename", "many_names", [strings(["a", "b"]), i32(0), i32(1)]),
    Case("ShardedFilespec", "pads", [strings("model"), i32(12)]),
    Case("ReadFile", "absent", [strings("no such folder/file")]),
    Case("MatchingFiles", "absent", [strings(["no such folder/*"])]),
]
