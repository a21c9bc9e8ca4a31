"""The rules of detection in plain Python: the reference for the kernel side. No I/O."""
