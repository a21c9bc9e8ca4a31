"""The kernel side as seen from Python; the only importer of bcc."""
