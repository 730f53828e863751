from tests.support.context import context

__all__ = ["context"]
