from apriori_db.sources.stores.sqlite.reader import Reader

__all__ = ["Reader"]
