"""Compiling, BTF, libbpf and attaching. Of the rest of kernel/ it uses only assets and layout."""
