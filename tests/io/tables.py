from demur import io
from demur.features.frames import dicts_of


def contents(path, **options):
    with io.read(path, **options) as source:
        return source.columns, [list(row.values()) for table in source for row in dicts_of(table)]
