"""Writers for the export formats. The entry point is `registry.export_selection`."""
