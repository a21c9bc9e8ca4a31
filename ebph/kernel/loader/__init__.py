"""Compiling, BTF, libbpf and attaching. From ebph.kernel it imports only assets and layout."""
