from tests.support.packs import pack_spec  # noqa: F401
