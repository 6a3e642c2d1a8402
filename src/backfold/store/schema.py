"""The tables, the same in every database. `docs/storage.md` describes them."""

FORMAT_VERSION = 1

_TABLES = {
    # `parent` is a number rather than an id so that its index grows at the end, which is cheap.
    "messages": """number {serial}, parent BIGINT NOT NULL, owner {key}, id {key}, format {key},
        checksum BIGINT NOT NULL, item {key}, UNIQUE (owner, id)""",
    "checkpoints": """owner {key}, head {key}, settings {key}, generation INTEGER NOT NULL,
        length INTEGER NOT NULL, created DOUBLE PRECISION NOT NULL, checksum BIGINT NOT NULL,
        record TEXT NOT NULL, PRIMARY KEY (owner, head, settings, generation)""",
    "conversations": """owner {key}, head {key}, length INTEGER NOT NULL, format {key},
        title TEXT NOT NULL, updated DOUBLE PRECISION NOT NULL, PRIMARY KEY (owner, head)""",
    "sessions": """owner {key}, name {key}, head {key}, length INTEGER NOT NULL, format {key},
        updated DOUBLE PRECISION NOT NULL, checksum BIGINT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (owner, name)""",
    "spills": """owner {key}, name {key}, id {key}, length INTEGER NOT NULL,
        PRIMARY KEY (owner, name, id)""",
    "indexed": "owner {key} PRIMARY KEY, upto BIGINT NOT NULL",
}
TABLE_NAMES = (*_TABLES, "words")


def schema(*, serial: str, key: str) -> list[str]:
    """All but the search index. `serial` never repeats a number; `key` is compared bytewise."""
    return [
        *(
            f"CREATE TABLE {name} ({columns.format(serial=serial, key=key)})"
            for name, columns in _TABLES.items()
        ),
        "CREATE INDEX messages_by_parent ON messages (parent)",
        "CREATE INDEX messages_by_owner ON messages (owner, number)",
    ]
