import numpy as np

from agents.jobs.folder_sync import FolderSync


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_copy_follows_the_folder_and_nothing_is_sent_twice(tmp_path):
    rng, run, copy = np.random.default_rng(0), tmp_path / "run", tmp_path / "copy"
    (run / "checkpoint").mkdir(parents=True)
    sync, events = FolderSync(run), run / "events.out.1"
    for step in range(20):
        added = rng.bytes(rng.integers(1, 50))
        with events.open("ab") as file:
            file.write(added)
        (run / "checkpoint" / f"{step}.npz").write_bytes(rng.bytes(9))
        (run / "checkpoint" / f"{step - 2}.npz").unlink(missing_ok=True)
        changes = sync.changes()
        changes.apply(copy)
        assert contents(copy) == contents(run)
        assert sum(len(sent) for _, sent in changes.written.values()) == len(added) + 9
    events.write_bytes(events.read_bytes()[:5])  # as a resume does
    sync.changes().apply(copy)
    assert contents(copy) == contents(run)
