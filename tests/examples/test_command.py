from click.testing import CliRunner

from broker.cli import main


def test_a_folder_with_files_is_left_as_it_is(tmp_path):
    (tmp_path / "tutorial.yaml").write_text("mine")
    result = CliRunner().invoke(main, ["examples", str(tmp_path)])
    assert result.exit_code == 2 and "already has files" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
