"""Discovery, demuxing and decoding of videos, photos and streams into upright, timestamped frames."""
