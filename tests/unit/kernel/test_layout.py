"""The structs that are read from the shared header."""

import ctypes

from hypothesis import given
from hypothesis import strategies as st

from ebph.kernel.layout import STRUCTS, Header


@given(st.lists(st.tuples(st.sampled_from([8, 16, 32, 64]), st.integers(1, 5)), min_size=1))
def test_header_fields_are_laid_out_as_in_c(fields):
    body = "".join(f" u{bits} f{i}[N][{n}]; /* ; }} */\n" for i, (bits, n) in enumerate(fields))
    struct, offset = Header(f"#define N 3\nstruct s {{\n{body}}};").structs["s"], 0
    for i, (bits, n) in enumerate(fields):
        offset += -offset % (bits // 8)
        assert getattr(struct, f"f{i}").offset == offset
        offset += bits // 8 * 3 * n


def test_counters_do_not_share_a_cache_line_with_what_the_fast_path_reads():
    assert ctypes.sizeof(STRUCTS["block"]) % 64 == 0
    assert STRUCTS["block"].pairs.offset % 64 == 0
    assert STRUCTS["profile_head"].count.offset >= 64
