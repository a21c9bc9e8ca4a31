"""The daemon's interface to the BPF programs. No other package touches their maps or structs."""
