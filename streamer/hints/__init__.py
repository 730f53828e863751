"""Names in metadata: file names, sidecars, XMP face regions, cast lists and hints tables."""
