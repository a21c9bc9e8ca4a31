"""`make install`, `make uninstall` and `make deb`."""
