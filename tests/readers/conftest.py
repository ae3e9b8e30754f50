import pytest


@pytest.fixture
def write(tmp_path):
    """Save text exactly as given, line ends included, and return its path."""

    def save(text, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save
