"""SQLite storage of sources, tracks, features and annotations. No other package contains SQL."""
