"""The structs of libbpf and of the kernel's interface, up to the last field that is used.

The callee is given each struct's size, and treats the later fields as zero.
"""

from ctypes import (
    Structure,
    c_char_p,
    c_int32,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

# Opcodes: BPF_MOV64_IMM, BPF_LD_IMM64, BPF_CALL and BPF_EXIT.
MOVE, WIDE_LOAD, CALL, EXIT = 0xB7, 0x18, 0x85, 0x95


class Instruction(Structure):
    """`struct bpf_insn`. A load of 64 bits takes two, with half of the value in each `imm`."""

    _fields_ = (
        ("code", c_uint8),
        ("dst_reg", c_uint8, 4),
        ("src_reg", c_uint8, 4),
        ("off", c_uint16),
        ("imm", c_int32),
    )


class MapInfo(Structure):
    """`struct bpf_map_info`."""

    _fields_ = (
        ("type", c_uint32),
        ("id", c_uint32),
        ("key_size", c_uint32),
        ("value_size", c_uint32),
        ("max_entries", c_uint32),
        ("map_flags", c_uint32),
    )


class MapCreateOptions(Structure):
    """libbpf's `struct bpf_map_create_opts`."""

    _fields_ = (
        ("sz", c_size_t),
        ("btf_fd", c_uint32),
        ("btf_key_type_id", c_uint32),
        ("btf_value_type_id", c_uint32),
        ("btf_vmlinux_value_type_id", c_uint32),
        ("inner_map_fd", c_uint32),
        ("map_flags", c_uint32),
    )


class ProgramLoadOptions(Structure):
    """libbpf's `struct bpf_prog_load_opts`."""

    _fields_ = (
        ("sz", c_size_t),
        ("attempts", c_int32),
        ("expected_attach_type", c_uint32),
        ("prog_btf_fd", c_uint32),
        ("prog_flags", c_uint32),
        ("prog_ifindex", c_uint32),
        ("kern_version", c_uint32),
        ("attach_btf_id", c_uint32),
        ("attach_prog_fd", c_uint32),
        ("attach_btf_obj_fd", c_uint32),
        ("fd_array", c_void_p),
        ("func_info", c_void_p),
        ("func_info_cnt", c_uint32),
        ("func_info_rec_size", c_uint32),
        ("line_info", c_void_p),
        ("line_info_cnt", c_uint32),
        ("line_info_rec_size", c_uint32),
        ("log_level", c_uint32),
        ("log_size", c_uint32),
        ("log_buf", c_void_p),
    )


class RingItem(Structure):
    """`struct bpf_ringbuf_hdr`, which comes before each item of a ring buffer."""

    _fields_ = (
        ("len", c_uint32, 30),
        ("discarded", c_uint32, 1),
        ("busy", c_uint32, 1),
        ("pg_off", c_uint32),
    )


class BtfType(Structure):
    """`struct btf_type`. For a struct or a union, `vlen` members follow it."""

    _fields_ = (
        ("name_off", c_uint32),
        ("vlen", c_uint32, 16),
        ("unused", c_uint32, 8),
        ("kind", c_uint32, 5),
        ("size", c_uint32),
    )


class BtfMember(Structure):
    """`struct btf_member`."""

    _fields_ = (
        ("name_off", c_uint32),
        ("type", c_uint32),
        ("bit_offset", c_uint32, 24),
        ("bitfield_size", c_uint32, 8),
    )


class PerfEventAttributes(Structure):
    """`struct perf_event_attr`."""

    _fields_ = (
        ("type", c_uint32),
        ("size", c_uint32),
        ("config", c_uint64),
        ("sample_period", c_uint64),
        ("sample_type", c_uint64),
        ("read_format", c_uint64),
        ("disabled", c_uint64, 1),
        ("other_flags", c_uint64, 63),
        ("wakeup_events", c_uint32),
        ("bp_type", c_uint32),
        ("uprobe_path", c_char_p),
        ("probe_offset", c_uint64),
    )
