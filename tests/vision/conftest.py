from tests.support.packs import pack, sface, sface_spec, spec

__all__ = ["pack", "sface", "sface_spec", "spec"]
