import numpy as np

from lsa.storage import array_writer
from lsa.storage.array_writer import ArrayWriter
from lsa.storage.transaction import begin_transaction


def test_large_array_is_synced_in_parts_and_stored_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(array_writer, "_MAX_BUFFERED_BYTES", 100)
    monkeypatch.setattr(array_writer, "_SYNC_INTERVAL_BYTES", 1000)
    rows, synced_sizes = np.arange(3000, dtype=np.int32).reshape(-1, 3), []
    with begin_transaction(tmp_path / "index") as transaction:
        transaction.start_sync = lambda writer: synced_sizes.append(writer.stream.tell())
        arrays = ArrayWriter(transaction, "segment")
        arrays.append("rows", rows[:2])
        arrays.append("rows", rows[2:])
        arrays.start_syncs()
        arrays.start_syncs()
        names = arrays.finish()
        snapshot = transaction.commit({}, names, None)
    assert 0 < np.diff([0, *synced_sizes]).min() <= np.diff([0, *synced_sizes]).max() <= 2000
    assert synced_sizes[-1] == rows.nbytes
    assert np.array_equal(snapshot.files[names[1]]["rows"][:], rows)
