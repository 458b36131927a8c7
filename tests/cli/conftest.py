import pyreadstat
import pytest


@pytest.fixture
def exported(tmp_path):
    def export(writer, frame, **options):
        getattr(pyreadstat, writer)(frame.to_pandas(), tmp_path / "file", **options)
        return (tmp_path / "file").read_bytes()

    return export
