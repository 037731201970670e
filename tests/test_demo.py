import json


def test_the_demo_scores_well_and_replaces_only_itself(command, tmp_path):
    folder = tmp_path / "voxmix-demo"
    first = command("demo", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    for row in first.stdout.splitlines()[1:4]:
        dice, found, true = map(float, row.split()[1:])
        assert dice > 0.85 and abs(found / true - 1) < 0.15
    assert (folder / "report.html").stat().st_size < 3e6

    second = command("demo", "--quiet", "--no-report", cwd=tmp_path)
    assert (second.returncode, second.stdout) == (0, "")

    (folder / "result.json").write_text(json.dumps({"inputs": [{"name": "patient.nii"}]}))
    refused = command("demo", cwd=tmp_path)
    assert refused.returncode == 2 and "--overwrite" in refused.stderr
