"""The kernel's fields that each part of bpf/access/ reads, written as in offsets.py.

FIELDS must exist. Each of OPTIONAL_FIELDS is defined only if it does. ENUMERATORS has the value of
each `enum.MEMBER` on kernels where it is a macro, and so is not in the BTF.
"""
