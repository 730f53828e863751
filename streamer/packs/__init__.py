"""Model packs: a face detector, an embedder, and the calibration of its embeddings."""
