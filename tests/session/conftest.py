from tests.store.conftest import file, postgres, postgres_url, store  # noqa: F401
