import pytest


@pytest.fixture
def save_file(tmp_path):
    def write_file(content, name="file.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write_file
