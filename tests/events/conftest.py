from tests.support.context import database

__all__ = ["database"]
