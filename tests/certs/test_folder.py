from datetime import UTC, datetime

from certs import folder, rotation


def test_a_pair_is_parsed_again_only_when_its_files_change(tmp_path):
    first, second = (rotation.first_state(["localhost"], datetime.now(UTC)) for _ in range(2))
    folder.write(tmp_path, first.bundle, first.leaf, overwrite=False)
    assert folder.read_leaf(tmp_path, first.leaf) is first.leaf
    folder.write(tmp_path, second.bundle, second.leaf, overwrite=True)
    assert folder.read_leaf(tmp_path, first.leaf) == second.leaf
