"""What `tools/parity` runs. Each check is written against the name `mmcv`, and runs once on each library."""
