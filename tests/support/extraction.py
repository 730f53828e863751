"""Runs the extraction pipeline on frames, as for a file and as for a stream."""

from streamer.vision.extractor import ChunkExtractor, StreamExtractor
from streamer.vision.stitcher import Stitcher
from tests.support.frame_factory import merge_extractions


def extract_chunk(frames, pack):
    extractor, stitcher = ChunkExtractor(pack), Stitcher()
    extractor.process_frames(frames)
    extraction = stitcher.add_output(extractor.finish(), pack.embedder.config.min_link_similarity)
    return merge_extractions([extraction, stitcher.flush()])


def extract_stream(frames, pack):
    extractor = StreamExtractor(pack)
    return merge_extractions([*map(extractor.process_frame, frames), extractor.flush()])
