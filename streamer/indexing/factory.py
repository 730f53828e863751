"""Constructs the indexing components that need no background thread, from the components of an open library."""

from streamer.context import LibraryContext
from streamer.indexing.file_identity import CopyPromoter, IdentityResolver
from streamer.indexing.file_metadata import MetadataIndexer, RunRegionJob
from streamer.indexing.ingest import Ingestor
from streamer.indexing.reembedding import Reembedder
from streamer.indexing.regions import RegionImporter


def create_ingestor(context: LibraryContext) -> Ingestor:
    """Create an `Ingestor` for the library `context`."""
    region_importer = RegionImporter(context.people, context.predictor)
    return Ingestor(context.pack, context.predictor, context.hints, region_importer, context.events, context.counters)


def create_reembedder(context: LibraryContext) -> Reembedder:
    """Create a `Reembedder` for the library `context`."""
    return Reembedder(context.database, context.pack, context.predictor, context.counters)


def create_metadata_indexer(context: LibraryContext, run_job: RunRegionJob) -> MetadataIndexer:
    """Create a `MetadataIndexer` that reads face regions through `run_job`."""
    return MetadataIndexer(
        context.database,
        context.hints,
        RegionImporter(context.people, context.predictor),
        context.predictor,
        context.counters,
        run_job,
        import_regions=context.settings.import_regions,
    )


def create_copy_promoter(context: LibraryContext, run_job: RunRegionJob) -> CopyPromoter:
    """Create a `CopyPromoter` that reads face regions through `run_job`."""
    return CopyPromoter(context.database, context.predictor, create_metadata_indexer(context, run_job))


def create_identity_resolver(context: LibraryContext, run_job: RunRegionJob) -> IdentityResolver:
    """Create an `IdentityResolver` that reads face regions through `run_job`."""
    return IdentityResolver(context.database, context.predictor, create_metadata_indexer(context, run_job))
