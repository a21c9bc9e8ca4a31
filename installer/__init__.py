"""`make install`, `make uninstall`, `make deb` and `make image`."""
