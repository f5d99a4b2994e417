"""Readers of the files that atlases publish and that spreadsheets save."""
