from equinet.io.discovery import OUTPUT_MARKER_FILE_NAME, find_images
from equinet.io.skipped import SkipLog


def create_empty_files(directory, *relative_paths):
    for relative_path in relative_paths:
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def find_relative_paths(directory, skipped):
    paths = find_images(directory, skipped=skipped)
    return [path.relative_to(directory).as_posix() for path in paths]


def test_images_are_listed_and_other_files_are_logged(tmp_path):
    image_paths = ["a.JPG", "b.HIF", "말 é.png", "sub/a.JPG"]
    create_empty_files(tmp_path, *image_paths, "._a.jpg", "Thumbs.db", "c.dng", "notes.pdf")
    create_empty_files(tmp_path, "output/a.jpg", f"output/{OUTPUT_MARKER_FILE_NAME}")
    skipped = SkipLog()
    assert find_relative_paths(tmp_path, skipped) == image_paths
    assert len(skipped) == 5
    assert any("RAW" in note and "c.dng" in note for note in skipped.format_notes())


def test_symlink_duplicates_and_cycles_are_skipped(tmp_path):
    create_empty_files(tmp_path, "root/real/a.jpg", "external/b.jpg", "sibling.jpg")
    symlink_targets = {
        "root/alias": "root/real",
        "root/link": "external",
        "root/link_duplicate": "external",
        "root/real/parent": "root",
        "root/parent": ".",
        "external/self": "external",
    }
    for symlink, target in symlink_targets.items():
        (tmp_path / symlink).symlink_to(tmp_path / target)
    skipped = SkipLog()
    assert find_relative_paths(tmp_path / "root", skipped) == ["link/b.jpg", "real/a.jpg"]
    assert len(skipped) == 5
