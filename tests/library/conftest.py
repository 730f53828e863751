from tests.support.context import context, database

__all__ = ["context", "database"]
